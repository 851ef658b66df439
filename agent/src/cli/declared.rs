//! The objects of the files on a command line, and what there is to say about each.

use std::path::{Path, PathBuf};

use super::args::FileOptions;
use super::check::diagnostic;
use super::output::remark;
use super::{Exit, Outcome, layered};
use crate::manifest::{Object, kinds};
pub use crate::site::desired::Locked;

#[derive(Default)]
pub struct Declared {
    pub objects: Vec<Object>,
    /// The file of each object.
    paths: Vec<PathBuf>,
    has_errors: bool,
}

impl Declared {
    /// A file that cannot be read is reported, and left out.
    pub fn read(
        options: &FileOptions,
        locked: Locked,
        ignores: &dyn Fn(&Path) -> bool,
    ) -> Result<Self, Exit> {
        let mut all = Self::default();
        for file in layered::read(options, locked, ignores)? {
            all.has_errors |= !file.errors.is_empty();
            file.errors
                .iter()
                .for_each(|it| remark(diagnostic(&file.path, it.position, "error", &it.message)));
            let unseen = file.warnings.iter().filter(|warning| file.is_outline && warning.position.is_none());
            unseen.for_each(|it| remark(diagnostic(&file.path, None, "warning", &it.message)));
            // A stand-in is no password.
            all.objects
                .extend(file.objects.iter().filter(|it| !file.is_outline || !it.is(kinds::SECRET)).cloned());
            all.paths.resize(all.objects.len(), file.path);
        }
        Ok(all)
    }

    /// `number` is the place of an object in `objects`.
    pub fn fail(&mut self, number: usize, message: &str) {
        self.has_errors = true;
        self.say(number, "error", message);
    }

    pub fn warn(&self, number: usize, message: &str) {
        self.say(number, "warning", message);
    }

    fn say(&self, number: usize, severity: &str, message: &str) {
        let Object { kind, name, position, .. } = &self.objects[number];
        remark(diagnostic(
            &self.paths[number],
            Some(*position),
            severity,
            &format!("{kind} {name}: {message}"),
        ));
    }

    pub fn outcome(&self) -> Outcome {
        if self.has_errors { Err(Exit::Finding) } else { Ok(()) }
    }
}
