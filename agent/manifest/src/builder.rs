//! Assembles a document as compact JSON with sorted keys. No tree is built, so memory follows the text's size.

use std::collections::BTreeMap;
use std::mem;
use std::ops::Range;

use serde_json::value::RawValue;

use super::limits::{MAX_ALIAS_BYTES, MAX_DEPTH, MAX_OBJECTS, MAX_WARNINGS};
use super::scalar::Scalar;
use super::size::{MAX_OBJECT_BYTES, object_too_large};
use super::sops::{Decrypter, Revealed};
use super::traps::{self, Doubt};
use super::{ParseError, Position};

const MAX_REREAD_BYTES: usize = 8 << 20;

/// One document that is not empty.
pub struct Document {
    pub json: String,
    pub position: Position,
    /// Where each entry of a top-level `items` starts.
    pub items: Vec<Position>,
    pub doubts: Vec<Doubt>,
    pub revealed: Revealed,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Mapping,
    Sequence,
}

/// A finished collection.
pub struct Node<'a> {
    pub json: &'a [u8],
    pub levels: usize,
}

/// A collection that is still open.
struct Frame {
    shape: Shape,
    start: usize,
    /// Where its entries begin in `Builder::entries`.
    first_entry: usize,
    /// The key whose value comes next.
    key: Option<Key>,
    /// Of its deepest child.
    levels: usize,
}

#[derive(Clone)]
struct Key {
    /// In the output, without the quotes.
    text: Range<usize>,
    position: Position,
    /// It is `<<`, or came in through one.
    merges: bool,
}

struct MapEntry {
    key: Key,
    /// Past the comma that follows the value.
    end: usize,
}

#[derive(Default)]
pub struct Builder {
    out: Vec<u8>,
    frames: Vec<Frame>,
    entries: Vec<MapEntry>,
    /// A copy of the collection that closed last, when a merge has consumed the original.
    merged: Vec<u8>,
    position: Position,
    /// Where the document, or the current one of its `items`, starts in `out`.
    object_start: usize,
    items: Vec<Position>,
    doubts: Vec<Doubt>,
    /// These run through the whole file.
    reread_bytes: usize,
    alias_bytes: usize,
    objects: usize,
    pub decrypter: Option<Decrypter>,
    /// A word or a number without quotes stays the text that was typed.
    pub keeps_spelling: bool,
}

impl Builder {
    pub fn expects_key(&self) -> bool {
        self.frames.last().is_some_and(|frame| frame.shape == Shape::Mapping && frame.key.is_none())
    }

    /// `bare` is the source text, if its meaning was guessed from its looks.
    pub fn scalar(&mut self, scalar: &Scalar, bare: Option<&str>, at: Position) -> Result<(), ParseError> {
        let refuse = |why| ParseError::at(at, why);
        let spelled = bare.filter(|_| self.keeps_spelling && *scalar != Scalar::Null);
        let spelled = spelled.map(|text| Scalar::Text(text.into()));
        let scalar = spelled.as_ref().unwrap_or(scalar);
        if self.expects_key() {
            let key = scalar.as_key().map_err(refuse)?;
            if bare.is_some_and(|written| written != key) {
                self.doubt(Doubt::new(at, traps::CHANGED_KEY));
            }
            return self.key(&key, false, at);
        }
        let keys = self.decrypter.is_some().then(|| self.keys());
        let Some((decrypter, keys)) = self.decrypter.as_mut().zip(keys) else {
            return self.value(scalar, bare, at);
        };
        match decrypter.take(&keys, scalar, bare).map_err(|why| ParseError::at(at, why))? {
            Some(plain) => self.value(&plain, None, at),
            None if self.frames.last().is_some_and(|frame| frame.shape == Shape::Sequence) => Ok(()),
            None => Err(refuse("an encrypted comment stands for a value; restore the file")),
        }
    }

    fn value(&mut self, scalar: &Scalar, bare: Option<&str>, at: Position) -> Result<(), ParseError> {
        if !matches!(scalar, Scalar::Text(_) | Scalar::Null)
            && self.doubts.len() < MAX_WARNINGS
            && let Some(doubt) = traps::judge(&self.path(), scalar, bare, at)
        {
            self.doubt(doubt);
        }
        self.begin_value(at)?;
        scalar.write_json(&mut self.out).map_err(|why| ParseError::at(at, why))?;
        self.end_value(0)
    }

    pub fn key(&mut self, key: &str, merges: bool, position: Position) -> Result<(), ParseError> {
        let start = self.out.len();
        Scalar::Text(key.into()).write_json(&mut self.out).map_err(|why| ParseError::at(position, why))?;
        if let Some(frame) = self.frames.last_mut() {
            frame.key = Some(Key { text: start + 1..self.out.len() - 1, position, merges });
        }
        self.out.push(b':');
        Ok(())
    }

    pub fn open(&mut self, shape: Shape, position: Position) -> Result<(), ParseError> {
        if self.frames.len() >= MAX_DEPTH {
            return Err(ParseError::too_deep(position));
        }
        self.begin_value(position)?;
        let (start, first_entry) = (self.out.len(), self.entries.len());
        self.frames.push(Frame { shape, start, first_entry, key: None, levels: 0 });
        self.out.push(if shape == Shape::Mapping { b'{' } else { b'[' });
        Ok(())
    }

    pub fn close(&mut self) -> Result<Node<'_>, ParseError> {
        let Some(frame) = self.frames.pop() else { return Ok(Node { json: b"null", levels: 0 }) };
        self.sort_entries(&frame);
        self.out.pop_if(|last| *last == b',');
        self.out.push(if frame.shape == Shape::Mapping { b'}' } else { b']' });
        let (end, levels) = (self.out.len(), frame.levels + 1);
        let merges = self.frames.last().and_then(|parent| parent.key.as_ref()).is_some_and(|key| key.merges);
        self.end_value(levels)?;
        Ok(Node { json: if merges { &self.merged } else { &self.out[frame.start..end] }, levels })
    }

    /// Accounts for `bytes` that an alias is about to repeat.
    pub fn charge_alias(&mut self, bytes: usize, at: Position) -> Result<(), ParseError> {
        if self.decrypter.is_some() {
            return Err(ParseError::at(
                at,
                "SOPS writes no aliases; edit an encrypted file with `sops edit`",
            ));
        }
        self.alias_bytes += bytes;
        if self.alias_bytes > MAX_ALIAS_BYTES { Err(ParseError::too_much_aliasing(at)) } else { Ok(()) }
    }

    pub fn repeat(&mut self, node: Node<'_>, at: Position) -> Result<(), ParseError> {
        if self.frames.len() + node.levels > MAX_DEPTH {
            return Err(ParseError::too_deep(at));
        }
        self.begin_value(at)?;
        self.out.extend_from_slice(node.json);
        self.end_value(node.levels)
    }

    pub fn doubt(&mut self, doubt: Doubt) {
        if self.doubts.len() < MAX_WARNINGS {
            self.doubts.push(doubt);
        }
    }

    /// Forgets the open document, to read its `bytes` again. False once that would cost too much.
    pub fn restart(&mut self, bytes: usize) -> bool {
        // The MAC has counted its values.
        if self.decrypter.is_some() {
            return false;
        }
        let Self { reread_bytes, alias_bytes, objects, .. } = *self;
        *self = Self { reread_bytes: reread_bytes + bytes, alias_bytes, objects, ..Self::default() };
        self.reread_bytes <= MAX_REREAD_BYTES
    }

    /// Accounts for another part of the same file. False if the two together pass a limit.
    pub fn add_costs_of(&mut self, other: &Self) -> bool {
        self.alias_bytes += other.alias_bytes;
        self.reread_bytes += other.reread_bytes;
        self.objects += other.objects;
        self.alias_bytes <= MAX_ALIAS_BYTES
            && self.reread_bytes <= MAX_REREAD_BYTES
            && self.objects <= MAX_OBJECTS
    }

    /// Ends the document. `None` if it was empty.
    pub fn finish(&mut self) -> Option<Document> {
        let (items, doubts) = (mem::take(&mut self.items), mem::take(&mut self.doubts));
        let json = String::from_utf8(mem::take(&mut self.out)).ok().filter(|json| json != "null")?;
        self.objects += items.len();
        let revealed = self.decrypter.as_mut().map(|it| mem::take(&mut it.revealed)).unwrap_or_default();
        Some(Document { json, position: self.position, items, doubts, revealed })
    }

    /// The keys that lead to the next value, with `-` for an entry of a sequence.
    fn path(&self) -> Vec<&str> {
        let name = |key: &Key| std::str::from_utf8(&self.out[key.text.clone()]).unwrap_or_default();
        self.frames.iter().map(|frame| frame.key.as_ref().map_or("-", name)).collect()
    }

    /// The same keys as they were written, and nothing for a sequence.
    fn keys(&self) -> Vec<String> {
        let name = |Key { text, .. }: &Key| serde_json::from_slice(&self.out[text.start - 1..=text.end]).ok();
        self.frames.iter().filter_map(|frame| name(frame.key.as_ref()?)).collect()
    }

    fn begin_value(&mut self, at: Position) -> Result<(), ParseError> {
        if self.expects_key() {
            return Err(ParseError::at(at, "a key is a mapping or a list; quote it if it is text"));
        }
        match &self.frames[..] {
            [] => (self.position, self.object_start) = (at, 0),
            [Frame { key: Some(key), .. }, Frame { shape: Shape::Sequence, .. }]
                if &self.out[key.text.clone()] == b"items" =>
            {
                self.items.push(at);
                self.object_start = self.out.len();
                if self.objects + self.items.len() > MAX_OBJECTS {
                    return Err(ParseError::too_many_objects(at));
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn end_value(&mut self, levels: usize) -> Result<(), ParseError> {
        // Early and rough. Aliases have their own limit, and the envelope has the last word.
        if self.out.len() > self.object_start + MAX_OBJECT_BYTES + self.alias_bytes {
            return Err(object_too_large(self.items.last().copied().unwrap_or(self.position)));
        }
        let Some(frame) = self.frames.last_mut() else { return Ok(()) };
        frame.levels = frame.levels.max(levels);
        match frame.key.take() {
            Some(key) if key.merges => return self.merge(&key),
            Some(key) => self.entries.push(MapEntry { key, end: self.out.len() + 1 }),
            None => {}
        }
        self.out.push(b',');
        Ok(())
    }

    /// Replaces `"<<":value` by the entries of the value. Of several mappings the first wins, so it goes last.
    fn merge(&mut self, key: &Key) -> Result<(), ParseError> {
        type Fields<'a> = BTreeMap<String, &'a RawValue>;
        let value = self.out.split_off(key.text.end + 2);
        self.out.truncate(key.text.start - 1);
        let sources = match value.first() {
            Some(b'[') => serde_json::from_slice::<Vec<Fields>>(&value),
            _ => serde_json::from_slice::<Fields>(&value).map(|only| vec![only]),
        };
        let why = "<< merges something other than mappings; give it a mapping, or a list of them";
        let sources = sources.map_err(|_| ParseError::at(key.position, why))?;
        for (name, json) in sources.into_iter().rev().flatten() {
            self.key(&name, true, key.position)?;
            self.out.extend_from_slice(json.get().as_bytes());
            self.out.push(b',');
            let key = self.frames.last_mut().and_then(|frame| frame.key.take());
            self.entries.extend(key.map(|key| MapEntry { key, end: self.out.len() }));
        }
        self.merged = value;
        Ok(())
    }

    /// Puts the entries of a mapping in order. Of equal keys the last one stays.
    fn sort_entries(&mut self, frame: &Frame) {
        let entries = &mut self.entries[frame.first_entry..];
        let name = |entry: &MapEntry| &self.out[entry.key.text.clone()];
        if !entries.is_sorted_by(|a, b| name(a) < name(b)) {
            entries.sort_unstable_by_key(|entry| (name(entry), entry.end));
            let mut sorted = Vec::with_capacity(self.out.len() - frame.start);
            for (index, entry) in entries.iter().enumerate() {
                match entries.get(index + 1).filter(|next| name(next) == name(entry)) {
                    None => sorted.extend_from_slice(&self.out[entry.key.text.start - 1..entry.end]),
                    Some(_) if entry.key.merges || self.doubts.len() >= MAX_WARNINGS => {}
                    Some(MapEntry { key, .. }) => {
                        self.doubts.push(traps::overridden(entry.key.position, key.position, key.merges));
                    }
                }
            }
            self.out.truncate(frame.start + 1);
            self.out.append(&mut sorted);
        }
        self.entries.truncate(frame.first_entry);
    }
}

pub(super) type Sink<'a> = dyn FnMut(Document) -> Result<(), ParseError> + 'a;
