//! The objects of the files on a command line, and what there is to say about each.

use std::path::{Path, PathBuf};

use super::args::FileOptions;
use super::check::diagnostic;
use super::output::remark;
use super::{Exit, Outcome, layered};
use crate::manifest::{Object, kinds};
use crate::site::desired::Locked;

/// What a command takes from the files.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Everything,
    /// These two do without a key, and without the files that a Patch is for.
    Images,
    Charts,
}

#[derive(Default)]
pub struct Declared {
    pub objects: Vec<Object>,
    /// The file of each object.
    paths: Vec<PathBuf>,
    has_errors: bool,
    /// Some file is encrypted, and was read without a key.
    pub has_outlines: bool,
}

impl Declared {
    /// A file that cannot be read is reported, and left out.
    pub fn read(options: &FileOptions, need: Need, ignores: &dyn Fn(&Path) -> bool) -> Result<Self, Exit> {
        let mut all = Self::default();
        let locked = if need == Need::Everything { Locked::Fail } else { Locked::Outline };
        for mut file in layered::read(options, locked, ignores)? {
            if need == Need::Everything {
                file.errors.append(&mut file.orphans);
            }
            all.has_errors |= !file.errors.is_empty();
            all.has_outlines |= file.is_outline;
            for (severity, said) in [("error", &file.errors), ("note", &file.orphans)] {
                said.iter().for_each(|it| remark(diagnostic(&file.path, it.position, severity, &it.message)));
            }
            file.notes.iter().for_each(|it| remark(diagnostic(&file.path, it.position, "note", &it.message)));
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

    pub fn note(&self, number: usize, message: &str) {
        self.say(number, "note", message);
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
