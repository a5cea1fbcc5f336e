"""Drives tests/java/ScriptedMaster.java, for the steps that no stock application lets a test time."""

import os
import shutil
from pathlib import Path

import rigs


class ScriptedMaster:
    def __init__(self, cluster, megabytes, resized=0, **options):
        # A job's user may not be able to reach the checkout.
        source = shutil.copy(rigs.ROOT / "tests" / "java" / "ScriptedMaster.java", cluster.dir)
        classpath = f"$HADOOP_CONF_DIR:{cluster.dir}/lib/*"
        script = f'exec java -Xmx192m -cp "{classpath}" {source} {megabytes} {resized}'
        self.cluster = cluster
        self.app, self.container = cluster.submit_script(script, memory=512, **options)

    def wait_for_grant(self):
        """Returns the worker's id. It has not been started."""
        return self.cluster.until(lambda: self.cluster.output(self.container).strip())

    def tell(self, step):
        """`start` or `resize`."""
        Path(os.readlink(f"/proc/{self.cluster.pid_of(self.container)}/cwd"), step).touch()
