//! Decrypts the values of a file in their order, and sums them up for the MAC.

use std::collections::BTreeSet;

use aes_gcm::aead::consts::U32;
use aes_gcm::aead::{Aead, Payload};
use aes_gcm::aes::Aes256;
use aes_gcm::{AesGcm, KeyInit};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use sha2::{Digest, Sha256, Sha512};

use super::section::{SECTION, Section, Selector};
use crate::scalar::Scalar;
use crate::{ParseError, Position};

pub const PREFIX: &str = "ENC[AES256_GCM,data:";
pub const STAND_IN: &str = "[encrypted]";
/// Each value is authenticated with all the keys that lead to it.
const LONGEST_PATH: usize = 4096;
const CHANGED: &str = "the file was changed after it was encrypted; restore it, and edit it with `sops edit`";

type Cipher = AesGcm<Aes256, U32>;

/// What was encrypted in one document.
#[derive(Default)]
pub struct Revealed {
    /// But for those that name the object.
    pub values: BTreeSet<String>,
    /// The kind or the metadata, in whole or in part.
    pub in_envelope: bool,
}

pub struct Decrypter {
    /// `None` gives stand-ins.
    cipher: Option<Cipher>,
    selector: Option<Selector>,
    mac: Sha512,
    mac_only_encrypted: bool,
    pub revealed: Revealed,
}

/// `ENC[AES256_GCM,data:...,iv:...,tag:...,type:...]`.
struct Sealed<'a> {
    data: &'a str,
    iv: &'a str,
    tag: &'a str,
    kind: &'a str,
}

impl<'a> Sealed<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (data, rest) = text.strip_prefix(PREFIX)?.strip_suffix(']')?.split_once(",iv:")?;
        let (iv, rest) = rest.split_once(",tag:")?;
        let (tag, kind) = rest.split_once(",type:")?;
        Some(Self { data, iv, tag, kind })
    }

    fn open(&self, cipher: &Cipher, context: &str) -> Option<Vec<u8>> {
        let [data, iv, tag] = [self.data, self.iv, self.tag].map(|part| BASE64_STANDARD.decode(part).ok());
        let payload = Payload { msg: &[data?, tag?].concat(), aad: context.as_bytes() };
        cipher.decrypt(iv?.as_slice().try_into().ok()?, payload).ok()
    }

    fn stand_in(&self) -> Vec<u8> {
        match self.kind {
            "int" | "float" => "1",
            "bool" => "False",
            _ => STAND_IN,
        }
        .into()
    }

    /// `None` for a comment, which SOPS makes an item where it stands in a list.
    fn typed(&self, plain: Vec<u8>) -> Result<Option<Scalar<'static>>, &'static str> {
        let text = String::from_utf8(plain)
            .map_err(|_| "the decrypted value is not UTF-8 text; put it in base64 before you encrypt it")?;
        let value = match self.kind {
            "comment" => return Ok(None),
            "str" | "bytes" | "time" => Some(Scalar::Text(text.into())),
            "int" => text.parse().ok().map(Scalar::Int),
            "float" => text.parse().ok().map(Scalar::Float),
            "bool" => text.to_lowercase().parse().ok().map(Scalar::Bool),
            _ => None,
        };
        value
            .map(Some)
            .ok_or("the type of this encrypted value is unknown, or does not fit it; restore the file")
    }
}

/// Whether a string in `json` is an encrypted value, or the start of one.
pub fn has_one(json: &str) -> bool {
    [':', '[', ','].iter().any(|before| json.contains(&format!("{before}\"{PREFIX}")))
}

impl Decrypter {
    pub fn new(section: &Section, key: Option<&[u8; 32]>) -> Self {
        let mac_only_encrypted = section.mac_only_encrypted;
        Self {
            cipher: key.map(|key| Cipher::new(key.into())),
            selector: section.selector(),
            mac: if mac_only_encrypted {
                Sha512::new_with_prefix(Sha256::digest("sops"))
            } else {
                Sha512::new()
            },
            mac_only_encrypted,
            revealed: Revealed::default(),
        }
    }

    /// What stands for `value`, at these keys. `None` drops it. `bare` is its spelling, if it has no quotes.
    pub fn take<'a>(
        &mut self,
        path: &[String],
        value: &Scalar<'a>,
        bare: Option<&'a str>,
    ) -> Result<Option<Scalar<'a>>, String> {
        if path.first().is_some_and(|key| key == SECTION) {
            return Ok(Some(value.clone()));
        }
        if path.iter().map(String::len).sum::<usize>() > LONGEST_PATH {
            return Err(format!("the keys that lead here are longer than the limit of {LONGEST_PATH} bytes"));
        }
        let is_selected = self.selector.as_ref().map(|selector| selector.is_encrypted(path));
        let sealed = match value {
            Scalar::Null => return Ok(Some(Scalar::Null)),
            Scalar::Text(text) if text.is_empty() => return Ok(Some(value.clone())),
            Scalar::Text(text) if is_selected != Some(false) => Sealed::parse(text),
            _ => None,
        };
        let Some(sealed) = sealed else {
            if is_selected == Some(true) {
                return Err(format!("this value should be encrypted, so {CHANGED}"));
            }
            let value = match (value, bare) {
                // To SOPS, `yes` and `off` are text.
                (Scalar::Bool(truth), Some(word)) if !word.eq_ignore_ascii_case(&truth.to_string()) => {
                    Scalar::Text(word.into())
                }
                _ => value.clone(),
            };
            (!self.mac_only_encrypted).then(|| self.count(&value));
            return Ok(Some(value));
        };
        let plain = match &self.cipher {
            Some(cipher) => sealed.open(cipher, &(path.join(":") + ":")),
            None => Some(sealed.stand_in()),
        };
        let value =
            sealed.typed(plain.ok_or_else(|| format!("this value cannot be decrypted, so {CHANGED}"))?)?;
        if let Some(value) = &value {
            self.count(value);
            self.note(path, value);
        }
        Ok(value)
    }

    fn count(&mut self, value: &Scalar) {
        match value {
            Scalar::Null => {}
            Scalar::Bool(truth) => self.mac.update(if *truth { "True" } else { "False" }),
            Scalar::Int(number) => self.mac.update(number.to_string()),
            Scalar::Float(number) => self.mac.update(number.to_string()),
            Scalar::Text(text) => self.mac.update(text.as_bytes()),
        }
    }

    fn note(&mut self, path: &[String], value: &Scalar) {
        let path: Vec<_> = path.iter().map(String::as_str).skip_while(|key| *key == "items").collect();
        self.revealed.in_envelope |= matches!(path[..], ["apiVersion" | "kind" | "metadata", ..]);
        if matches!(path[..], ["apiVersion" | "kind"] | ["metadata", "name" | "namespace"]) {
            return;
        }
        let mut json = Vec::new();
        self.revealed.values.insert(match value {
            Scalar::Text(text) => text.to_string(),
            other => other
                .write_json(&mut json)
                .map(|()| String::from_utf8_lossy(&json).into())
                .unwrap_or_default(),
        });
    }

    /// Once every value has been taken.
    pub fn verify(self, section: &Section, at: Position) -> Result<(), ParseError> {
        let recorded = Sealed::parse(&section.mac).zip(self.cipher.as_ref());
        let recorded = recorded.and_then(|(mac, cipher)| mac.open(cipher, &section.lastmodified));
        let found: String = self.mac.finalize().iter().map(|byte| format!("{byte:02X}")).collect();
        match recorded {
            Some(recorded) if recorded == found.as_bytes() => Ok(()),
            _ => Err(ParseError::at(at, format!("its MAC does not match, so {CHANGED}"))),
        }
    }
}
