//! The kinds of service. A new one is a file that implements [`ServiceKind`], and an entry in [`of`].

mod external;
mod health;
mod in_process;
mod java;
mod kind;
mod process;
mod program;
mod run;

pub(crate) use self::kind::ServiceKind;
pub(crate) use self::process::Process;
use crate::manifest::Spec;
use crate::service::ServiceClasses;

/// The first kind that accepts the entry.
pub(crate) fn of(spec: &Spec, classes: &ServiceClasses) -> &'static dyn ServiceKind {
    let kinds: [&'static dyn ServiceKind; _] = [&in_process::InProcess, &java::Java, &program::Program];
    kinds
        .into_iter()
        .find(|kind| kind.accepts(spec, classes))
        .expect("an entry has a class or is a program")
}
