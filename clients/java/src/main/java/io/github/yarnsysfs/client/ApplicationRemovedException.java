package io.github.yarnsysfs.client;

import java.nio.file.NoSuchFileException;
import java.nio.file.Path;

/** A view is gone for good. */
public final class ApplicationRemovedException extends NoSuchFileException {
  private static final long serialVersionUID = 1L;

  ApplicationRemovedException(Path view) {
    super(view.toString(), null, "the application was removed");
  }
}
