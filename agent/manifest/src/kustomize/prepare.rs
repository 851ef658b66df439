//! Decrypts the files of a bundle and fills in their variables, and reads what kustomize has made of them.
//!
//! Both come before the build. A patch would break the MAC of an encrypted file, and the name of a generated
//! ConfigMap has to change with the variables in it.

use std::collections::BTreeMap;

use super::bundle::{Bundle, Files};
use super::inputs::Inputs;
use super::references::Role;
use crate::fill::{Filler, Usage};
use crate::parsing::parse_text;
use crate::sops::dotenv;
use crate::{Encrypted, Keys, MAX_FILE_BYTES, ParseError, Parsed, Position, Secrets, decode};

pub struct PreparedFile {
    pub bytes: Vec<u8>,
    /// It has values that are on no disk in plain text.
    pub is_secret: bool,
}

impl AsRef<[u8]> for PreparedFile {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// What kustomize gets to see.
pub struct Prepared {
    /// The one to build.
    pub folder: String,
    pub files: BTreeMap<String, PreparedFile>,
    /// What the encrypted files held.
    pub decrypted: Option<Secrets>,
    inputs: Inputs,
}

fn unplaced(message: String) -> ParseError {
    ParseError { position: None, message }
}

impl Prepared {
    /// Without `keys`, encrypted values are stand-ins.
    pub fn of(bundle: &Bundle<'_>, keys: Option<&Keys>, filler: &mut Filler<'_>) -> Result<Self, ParseError> {
        if let Some(fault) = &bundle.fault {
            return Err(unplaced(fault.clone()));
        }
        let written = bundle.inputs();
        let mut files = BTreeMap::new();
        let mut decrypted: Option<Secrets> = None;
        let mut size = 0;
        for (path, role) in &written.files {
            let original = bundle.files[path];
            let (bytes, secrets) = prepare(path, original, *role, keys, filler)
                .map_err(|error| error.within(&written.shown(path)))?;
            size += bytes.len();
            if size > MAX_FILE_BYTES {
                return Err(ParseError::too_large());
            }
            let is_secret = secrets.is_some() || (filler.usage.has_secrets() && bytes != original);
            decrypted = decrypted.into_iter().chain(secrets).reduce(|all, next| all.joined(&next));
            files.insert(path.clone(), PreparedFile { bytes, is_secret });
        }
        // A value can bring in a path, or a URL.
        let inputs = Inputs::of(&bundle.folder, &mut Files(&files));
        match &inputs.fault {
            Some(fault) => Err(unplaced(fault.clone())),
            None => Ok(Self { folder: bundle.folder.clone(), files, decrypted, inputs }),
        }
    }

    /// Each file with what the build takes it for.
    pub fn roles(&self) -> impl Iterator<Item = (&[u8], Role)> {
        self.inputs.files.iter().map(|(path, role)| (&*self.files[path].bytes, *role))
    }

    /// The `literals` of its secret generators.
    pub fn secret_literals(&self) -> &[String] {
        &self.inputs.secret_literals
    }

    /// The first file that is not valid YAML. kustomize's own words for that are harder to follow.
    pub fn syntax_error(&self) -> Option<ParseError> {
        let mut yaml = self.inputs.files.iter().filter(|(_, role)| role.is_yaml());
        yaml.find_map(|(path, _)| {
            let text = String::from_utf8_lossy(&self.files[path].bytes);
            let error = crate::documents(&text).err()?;
            Some(error.explained_by(&text).within(&self.inputs.shown(path)))
        })
    }

    /// Reads what kustomize printed. Nobody can open that text, so no position in it is kept.
    pub fn read_output(&self, output: &[u8], usage: &Usage) -> Result<Parsed, ParseError> {
        let parsed = decode::strictly(output).and_then(|text| parse_text(&text, 1));
        let mut parsed =
            parsed.map_err(|error| unplaced(format!("in what kustomize built, {}", error.message)))?;
        parsed.warnings.iter_mut().for_each(|warning| warning.position = None);
        parsed.objects.iter_mut().for_each(|object| object.position = Position::START);
        if let Some(decrypted) = &self.decrypted {
            parsed
                .objects
                .iter_mut()
                .for_each(|object| object.conceal_where_found(decrypted, Secrets::SHORTEST));
        }
        usage.conceal_in(&mut parsed.objects);
        Ok(parsed)
    }
}

fn prepare(
    path: &str,
    bytes: &[u8],
    role: Role,
    keys: Option<&Keys>,
    filler: &mut Filler<'_>,
) -> Result<(Vec<u8>, Option<Secrets>), ParseError> {
    if role.is_yaml() {
        if let Some(file) = Encrypted::find(bytes)? {
            let (documents, secrets) = file.as_json(keys, filler)?;
            return Ok((as_yaml(&documents).into(), secrets));
        }
        let text = decode::strictly(bytes)?;
        // A copy that was cut short looks like this, and kustomize would drop the file's objects.
        if text.trim().is_empty() {
            return Err(unplaced("it is empty; if that is meant, leave a comment in it".into()));
        }
        return Ok((filler.fill(&text)?.into_owned().into(), None));
    }
    let Ok(text) = std::str::from_utf8(bytes) else { return Ok((bytes.into(), None)) };
    let dotenv = dotenv::as_json(text)?;
    let Some(file) = Encrypted::find(dotenv.as_deref().unwrap_or(text).as_bytes())? else {
        return Ok((filler.fill(text)?.into_owned().into(), None));
    };
    let (documents, secrets) = file.as_json(keys, filler)?;
    let first = documents.first().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    let is_structured = [".yaml", ".yml", ".json"].iter().any(|ending| path.ends_with(ending));
    let plain = if dotenv.is_some() {
        dotenv::from_json(&first)
    } else if let Some(whole) = first["data"].as_str().filter(|_| !is_structured) {
        // SOPS keeps a file of any other format in one value.
        whole.into()
    } else {
        as_yaml(&documents)
    };
    Ok((plain.into(), secrets))
}

/// JSON is YAML, but for some characters that YAML refuses or takes for line breaks.
fn as_yaml(documents: &[String]) -> String {
    let mut text = String::new();
    for character in documents.join("\n---\n").chars() {
        match character {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                text += &format!("\\u{:04x}", u32::from(character));
            }
            other => text.push(other),
        }
    }
    text + "\n"
}
