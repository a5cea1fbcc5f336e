//! Jinja as people write it, except that what is not known is never printed.

use std::collections::HashSet;
use std::error::Error as _;
use std::fmt;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Result, anyhow};
use minijinja::value::{Kwargs, Object, ObjectRepr, Value};
use minijinja::{AutoEscape, Environment, Error, ErrorKind, UndefinedBehavior, escape_formatter};
use minijinja_contrib::pycompat;
use yarn_sysfs_base::lock;
use yarn_sysfs_client::{ByteSize, View};

use super::variables::Variables;

const MOST_STEPS: u64 = 10_000_000;
const MOST_OUTPUT: ByteSize = ByteSize(16 << 20);
/// How Jinja spells an unknown value when it makes text of one.
const NONE: &str = "None";
/// No template holds this.
const MARK: &str = "\0";

/// A failure that a change of the view may cure.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct MayPass(pub String);

/// `read` gives the text of an included file.
pub(super) fn render(
    path: &Path,
    source: &str,
    view: &View,
    read: fn(&Path) -> Result<String>,
) -> Result<String> {
    let variables = Variables::read(view)?;
    let name = path.to_string_lossy();
    let mut environment = environment(path, read);

    let suspects = Arc::new(Mutex::new(HashSet::new()));
    let noted = suspects.clone();
    environment.set_formatter(move |out, state, value| {
        let text = value.to_string();
        if value.is_none() {
            return Err(not_known());
        } else if text.contains(NONE) {
            lock(&noted).insert(text);
        }
        escape_formatter(out, state, value)
    });
    let context = variables.to_context(&Value::from(()));
    let rendered = expand(&environment, &name, source, &context)
        .map_err(|error| explain(&error, &name, &environment, &context))?;

    // `"host " ~ none` is "host None", and so is text that really has that word. A second pass, in which unknown
    // values leave a mark, tells the two apart.
    let suspects = std::mem::take(&mut *lock(&suspects));
    if !suspects.is_empty() {
        let marked = Value::from_object(Marked);
        let context = variables.to_context(&marked);
        environment.add_test("none", |value: &Value| {
            value.is_none() || value.to_string() == MARK
        });
        environment.set_unknown_method_callback(move |state, value, method, args| {
            let result = pycompat::unknown_method_callback(state, value, method, args)?;
            Ok(if result.is_none() { marked.clone() } else { result })
        });
        environment.set_formatter(move |out, state, value| {
            let text = value.to_string();
            if text.contains(MARK) && suspects.contains(&text.replace(MARK, NONE)) {
                return Err(not_known());
            }
            escape_formatter(out, state, value)
        });
        if let Err(error) = expand(&environment, &name, source, &context)
            && innermost(&error).detail() == not_known().detail()
        {
            return Err(explain(&error, &name, &environment, &context));
        }
    }
    Ok(rendered)
}

fn environment(path: &Path, read: fn(&Path) -> Result<String>) -> Environment<'static> {
    let mut environment = Environment::new();
    // A misspelt name must not become an empty word in a program's configuration.
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_keep_trailing_newline(true);
    environment.set_debug(true);
    environment.set_fuel(Some(MOST_STEPS));
    environment.set_unknown_method_callback(pycompat::unknown_method_callback);
    minijinja_contrib::add_to_environment(&mut environment);
    environment.add_filter("join", join);
    environment.add_filter("tojson", tojson);

    let dir = path.parent().unwrap_or(path).to_owned();
    environment.set_path_join_callback(move |name, _| dir.join(name).to_string_lossy().into_owned().into());
    environment.set_loader(move |name| match read(Path::new(name)) {
        Ok(source) => Ok(Some(source)),
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::NotFound) => Ok(None),
        Err(error) => Err(Error::new(ErrorKind::BadInclude, format!("{error:#}"))),
    });
    environment
}

fn expand(environment: &Environment<'_>, name: &str, source: &str, context: &Value) -> Result<String, Error> {
    let mut output = Limited(Vec::new());
    let template = environment.template_from_named_str(name, source)?;
    template.render_captured_to(context, &mut output)?;
    Ok(String::from_utf8_lossy(&output.0).into_owned())
}

fn not_known() -> Error {
    Error::new(ErrorKind::UndefinedError, "it is not known")
}

/// The built-in one makes an empty word of an undefined item.
fn join(items: &Value, separator: Option<&str>) -> Result<String, Error> {
    let word = |item: Value| {
        if item.is_undefined() || item.is_none() {
            return Err(Error::new(
                ErrorKind::UndefinedError,
                "an item to join is not known",
            ));
        }
        Ok(item.to_string())
    };
    if items.is_undefined() {
        return Err(ErrorKind::UndefinedError.into());
    }
    let words: Vec<String> = items.try_iter()?.map(word).collect::<Result<_, _>>()?;
    Ok(words.join(separator.unwrap_or_default()))
}

/// The built-in one makes `null` of a name that does not exist.
fn tojson(value: &Value, indent: Option<Value>, options: Kwargs) -> Result<Value, Error> {
    if value.is_undefined() {
        return Err(ErrorKind::UndefinedError.into());
    }
    minijinja::filters::tojson(value, indent, options)
}

/// An unknown value in the second pass.
struct Marked;

impl fmt::Debug for Marked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(MARK)
    }
}

impl Object for Marked {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn is_true(self: &Arc<Self>) -> bool {
        false
    }
}

struct Limited(Vec<u8>);

impl Write for Limited {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if (self.0.len() + bytes.len()) as u64 > MOST_OUTPUT.0 {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// An error in an included file is wrapped in one for each `include`.
fn innermost(error: &Error) -> &Error {
    error
        .source()
        .and_then(|source| source.downcast_ref())
        .map_or(error, innermost)
}

fn explain(error: &Error, root: &str, environment: &Environment<'_>, context: &Value) -> anyhow::Error {
    let error = innermost(error);
    let cause = match (error.kind(), error.detail()) {
        (ErrorKind::OutOfFuel, _) => format!("the template takes more than {MOST_STEPS} steps"),
        (ErrorKind::WriteFailure, _) => return anyhow!("the template prints more than {MOST_OUTPUT}"),
        (kind, Some(detail)) => format!("{kind}: {detail}"),
        (kind, None) => kind.to_string(),
    };
    let source = error.template_source().unwrap_or_default();
    let tag = error.range().map_or("", |range| tag_around(source, range));
    let name = error.name().unwrap_or(root);
    let mut message = format!("{name}, line {}: {cause}", error.line().unwrap_or(1));
    if !tag.is_empty() {
        message += &format!(", in `{tag:.200}`");
    }

    let is_lacking = error.kind() != ErrorKind::SyntaxError
        && cause
            .split_whitespace()
            .any(|word| ["undefined", "none"].contains(&word));
    let is_guarded = ["default", "defined", " or ", " if "]
        .iter()
        .any(|guard| tag.contains(guard));
    let absent = absent_names(source, name == root, environment, context);
    let never_comes = !is_guarded && absent.iter().any(|path| tag.contains(path));
    if is_lacking && !never_comes {
        MayPass(message).into()
    } else {
        anyhow!(message)
    }
}

/// The `{{ }}` or `{% %}` that holds `range`, which may be as little as one attribute.
fn tag_around(source: &str, range: Range<usize>) -> &str {
    let (before, after) = source.split_at_checked(range.start).unwrap_or_default();
    let start = ["{{", "{%"].iter().filter_map(|open| before.rfind(open)).max();
    let end = ["}}", "%}"].iter().filter_map(|close| after.find(close)).min();
    let end = end.map_or(range.end, |end| before.len() + end + 2);
    source.get(start.unwrap_or(range.start)..end).unwrap_or_default()
}

/// The names in `source` that no template gets, and the variables that the environment lacks.
fn absent_names(source: &str, is_root: bool, environment: &Environment<'_>, context: &Value) -> Vec<String> {
    let lacks = |map: &Value, name: &str| map.get_attr(name).is_ok_and(|value| value.is_undefined());
    let is_global = |name: &str| environment.globals().any(|(global, _)| global == name);
    let is_absent = |path: &String| match path.split('.').collect::<Vec<_>>()[..] {
        ["env", "get" | "items" | "keys" | "values"] | [] => false,
        ["env", variable, ..] => context.get_attr("env").is_ok_and(|env| lacks(&env, variable)),
        // An included file also has the names of the one that includes it.
        [name, ..] => is_root && lacks(context, name) && !is_global(name),
    };
    let templates = environment.template_from_str(source).into_iter();
    let used = templates.flat_map(|template| template.undeclared_variables(true));
    used.filter(is_absent).collect()
}
