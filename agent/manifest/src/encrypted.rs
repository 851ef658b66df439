//! Files that SOPS has encrypted with age.
//!
//! A first reading finds the section that holds the data key. A second decrypts each value on its way into the
//! builder, so limits, warnings and positions are those of any other file.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::value::RawValue;

use super::builder::{Builder, Document};
use super::fill::Filler;
use super::secrets::Salt;
use super::sops::Keys;
use super::sops::section::{SECTION, Section};
use super::sops::values::{self, Decrypter};
use super::{ParseError, Parsed, Position, Secrets, decode, envelope, reader};

const AS_A_WHOLE: &str = "the documents of this file were not encrypted together; keep each encrypted file apart, \
                          or add documents with `sops edit`";

type Fields<'a> = BTreeMap<String, &'a RawValue>;

/// An encrypted file that is not decrypted yet.
pub struct Encrypted<'a> {
    pub(super) text: Cow<'a, str>,
    section: Section,
    /// Of the first document.
    position: Position,
    /// The first document that lacks the section, or has another.
    stranger: Option<Position>,
}

impl<'a> Encrypted<'a> {
    /// What an outline has in place of encrypted text.
    pub const STAND_IN: &'static str = values::STAND_IN;

    /// Whether `text`, which need not be whole, seems to be of such a file.
    pub fn seems(text: &str) -> bool {
        text.contains(values::PREFIX)
    }

    /// Whether the name of an object may be among what is encrypted in `text`.
    pub fn hides_names(text: &str) -> bool {
        text.match_indices(values::PREFIX).any(|(start, _)| {
            let key = text[..start].trim_end_matches([' ', ':', '"', '\'']);
            key.strip_suffix("name").is_some_and(|rest| !rest.ends_with(char::is_alphanumeric))
        })
    }

    /// `None` for any other file, also for one that cannot be read.
    pub fn find(bytes: &'a [u8]) -> Result<Option<Self>, ParseError> {
        let text = decode::strictly(bytes).ok();
        let Some(text) = text.filter(|text| Self::seems(text)) else { return Ok(None) };
        let (mut sections, mut orphan, mut is_for_operator) = (Vec::new(), None, false);
        let read = reader::read(&text, &mut |Document { json, position, .. }| {
            let fields: Fields = serde_json::from_str(&json).unwrap_or_default();
            // An operator in the cluster decrypts these.
            is_for_operator |= fields.get("kind").is_some_and(|kind| kind.get().ends_with("SopsSecret\""));
            let section = fields.get(SECTION).map(|raw| raw.get().to_owned());
            if section.is_none() && values::has_one(&json) {
                orphan.get_or_insert(position);
            }
            sections.push((section, position));
            Ok(())
        });
        if read.is_err() || is_for_operator {
            return Ok(None);
        }
        let Some((first, position)) = sections.iter().find_map(|(json, at)| Some((json.as_ref()?, *at)))
        else {
            // The section comes last, so a file that was cut short would else apply its cipher text.
            let why =
                "a value is encrypted by SOPS, but the sops section is missing; copy the whole file again";
            return orphan.map_or(Ok(None), |at| Err(ParseError::at(at, why)));
        };
        let stranger = sections.iter().find(|(json, _)| json.as_ref() != Some(first)).map(|(_, at)| *at);
        let section = Section::read(first).map_err(|why| ParseError::at(position, why))?;
        Ok(Some(Self { text, section, position, stranger }))
    }

    /// Decrypts it, checks the MAC, and only then fills in its variables. Without `keys` that gives its outline.
    pub fn open(&self, keys: Option<&Keys>, filler: &mut Filler<'_>) -> Result<Parsed, ParseError> {
        let mut parsed = Parsed::default();
        for (document, secrets) in self.filled(keys, filler)? {
            let first = parsed.objects.len();
            envelope::unpack(document, &mut parsed)?;
            if let Some(secrets) = secrets.map(Arc::new) {
                parsed.objects[first..].iter_mut().for_each(|object| object.conceal(&secrets));
            }
        }
        filler.usage.conceal_in(&mut parsed.objects);
        parsed.warnings.sort_by_key(|warning| warning.position.map(|at| (at.line, at.column)));
        Ok(parsed)
    }

    /// Like `open`, for documents of any shape.
    pub(super) fn as_json(
        &self,
        keys: Option<&Keys>,
        filler: &mut Filler<'_>,
    ) -> Result<(Vec<String>, Option<Secrets>), ParseError> {
        let (documents, secrets): (Vec<_>, Vec<_>) = self.filled(keys, filler)?.into_iter().unzip();
        let secrets = secrets.into_iter().flatten().reduce(|all, next| all.joined(&next));
        Ok((documents.into_iter().map(|document| document.json).collect(), secrets))
    }

    /// Each document with the values that were encrypted in it.
    fn filled(
        &self,
        keys: Option<&Keys>,
        filler: &mut Filler<'_>,
    ) -> Result<Vec<(Document, Option<Secrets>)>, ParseError> {
        let (documents, salt) = self.documents(keys)?;
        let mut all = Vec::new();
        for mut document in documents {
            document.json = filler.fill_json(&document.json)?.into_owned();
            let values = document.revealed.values.iter().map(|value| filler.fill(value).map(Cow::into_owned));
            let secrets = Secrets::new(salt, values.collect::<Result<_, _>>()?);
            all.push((document, secrets));
        }
        Ok(all)
    }

    /// Decrypted, and without their section. With no `keys` it is an outline: stand-ins take the place of encrypted
    /// values, and a document whose kind or metadata is encrypted is left out.
    pub(super) fn documents(&self, keys: Option<&Keys>) -> Result<(Vec<Document>, Salt), ParseError> {
        let (mut documents, salt) = match keys {
            Some(keys) => self.decrypt(keys)?,
            None => (self.outline()?, Salt::default()),
        };
        documents.retain_mut(|document| {
            let Ok(mut fields) = serde_json::from_str::<Fields>(&document.json) else { return true };
            fields.remove(SECTION);
            // SOPS gives an empty document a section too.
            let has_content = !fields.is_empty();
            document.json = serde_json::to_string(&fields).unwrap_or_default();
            has_content
        });
        Ok((documents, salt))
    }

    fn decrypt(&self, keys: &Keys) -> Result<(Vec<Document>, Salt), ParseError> {
        let key = self.section.data_key(keys).map_err(|message| ParseError { position: None, message })?;
        let read = || {
            let (documents, decrypter) = self.read(Decrypter::new(&self.section, Some(&key)))?;
            decrypter.verify(&self.section, self.position).map(|()| documents)
        };
        let documents =
            read().map_err(|error| self.stranger.map_or(error, |at| ParseError::at(at, AS_A_WHOLE)))?;
        Ok((documents, Secrets::salt_of(&key)))
    }

    fn outline(&self) -> Result<Vec<Document>, ParseError> {
        if let Some(at) = self.stranger.filter(|_| !self.section.mac_only_encrypted) {
            return Err(ParseError::at(at, AS_A_WHOLE));
        }
        let (mut documents, _) = self.read(Decrypter::new(&self.section, None))?;
        documents.retain(|document| !document.revealed.in_envelope);
        Ok(documents)
    }

    fn read(&self, decrypter: Decrypter) -> Result<(Vec<Document>, Decrypter), ParseError> {
        let (mut builder, mut documents) = (Builder::default(), Vec::new());
        builder.decrypter = Some(decrypter);
        reader::read_into(&mut builder, &self.text, &mut |document| {
            documents.push(document);
            Ok(())
        })?;
        let lost = || ParseError::at(self.position, "the file cannot be decrypted");
        Ok((documents, builder.decrypter.ok_or_else(lost)?))
    }
}
