//! On files that the real `sops` has made. The integration tests make more, and compare with `sops decrypt`.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::*;
use crate::variables::{Filler, VariableValue};
use crate::{Encrypted, ParseError, Parsed, envelope};

const KEY: &str = include_str!("../../../../integration/inputs/sops/test.key");
const WHOLE: &str = include_str!("../../../../integration/inputs/sops/whole.yaml");
const DATA: &str = include_str!("../../../../integration/inputs/sops/data.yaml");
const MAC_ONLY: &str = include_str!("../../../../integration/inputs/sops/mac-only.json");

fn keys(text: &[u8]) -> Keys {
    let mut keys = Keys::default();
    keys.add("key".as_ref(), Ok(text));
    keys
}

/// `None` if it is not taken for encrypted.
fn open(bytes: &[u8]) -> Result<Option<Parsed>, ParseError> {
    let values = [("A".into(), VariableValue::plain("\"a\"\n"))].into();
    Encrypted::find(bytes)?
        .map(|file| file.open(Some(&keys(KEY.as_bytes())), &mut Filler::new(&values)))
        .transpose()
}

fn values(parsed: &Parsed) -> Vec<Value> {
    parsed.objects.iter().map(|object| object.value()).collect()
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn values_keep_their_types_and_variables_are_filled_in_last() {
    for text in [WHOLE, DATA] {
        for bytes in [text.into(), format!("\u{feff}{}", text.replace('\n', "\r\n")).into(), utf16(text)] {
            let read = values(&open(&bytes).unwrap().unwrap());
            assert_eq!(
                read[0]["stringData"],
                json!({"password": "marker-one", "empty": "", "filled": "<\"a\"\n>"})
            );
            assert_eq!(
                read[1]["data"]["list"],
                json!(["marker-two", [7, 1.5, true, null, "2001-01-01T00:00:00Z"]])
            );
            assert!(read.iter().all(|object| object.get("sops").is_none()));
        }
    }
}

#[test]
fn a_checksum_depends_on_the_data_key() {
    let [whole, data] = [WHOLE, DATA].map(|text| open(text.as_bytes()).unwrap().unwrap().objects.remove(0));
    let plain = envelope::object_of(&data.value()).unwrap();
    assert!(whole.json == data.json && data.json == plain.json);
    assert!(whole.digest != data.digest && data.digest != plain.digest && whole.digest != plain.digest);
    assert_eq!(open(DATA.as_bytes()).unwrap().unwrap().objects[0].digest, data.digest);
}

#[test]
fn an_outline_leaves_out_what_it_cannot_name() {
    let outline = |text: &str| {
        values(
            &Encrypted::find(text.as_bytes())
                .unwrap()
                .unwrap()
                .open(None, &mut Filler::new(&BTreeMap::new()))
                .unwrap(),
        )
    };
    assert!(outline(WHOLE).is_empty());
    assert_eq!(outline(DATA)[1]["data"]["list"], json!(["[encrypted]", [1, 1, false, null, "[encrypted]"]]));
}

#[test]
fn a_key_file_may_be_saved_in_any_way_and_is_never_quoted() {
    for text in [utf16(KEY), format!("junk\n  {}", KEY.replace('\n', " \r\n")).into()] {
        assert!(!keys(&text).is_empty());
    }
    for (text, cause) in [
        (KEY.replace("KEY-1", "KEY-1Q"), "damaged"),
        ("age1abc\n".into(), "no line that begins"),
        ("-----BEGIN AGE ENCRYPTED FILE-----\n".into(), "passphrase"),
        ("AGE-PLUGIN-YUBIKEY-1ABC\n".into(), "plugin"),
    ] {
        let account = keys(text.as_bytes()).account();
        assert!(account.contains(cause) && account.len() < 80, "{account}");
    }
}

#[test]
fn a_file_that_is_cut_short_gives_no_cipher_text() {
    let first = DATA.find("password: ENC[AES256_GCM,data:").unwrap() + 30;
    let whole = values(&open(DATA.as_bytes()).unwrap().unwrap());
    for end in (first..DATA.len()).step_by(7) {
        let cut = &DATA.as_bytes()[..end];
        match open(cut) {
            Ok(Some(parsed)) => assert_eq!(values(&parsed), whole),
            Ok(None) => assert!(crate::parse(cut).is_err(), "at {end}"),
            Err(_) => {}
        }
    }
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn damage_changes_no_secret_and_shows_none(
        text in prop::sample::select(vec![WHOLE, DATA, MAC_ONLY]),
        at in any::<prop::sample::Index>(),
        length in 0..4_usize,
        inserted in "[ -~\n]{0,3}",
    ) {
        let mut bytes = text.as_bytes().to_vec();
        let start = at.index(bytes.len() - length);
        bytes.splice(start..start + length, inserted.bytes());
        match open(&bytes) {
            Ok(Some(parsed)) => prop_assert_eq!(&values(&parsed)[0]["stringData"]["password"], "marker-one"),
            Ok(None) => {}
            Err(error) => prop_assert!(!error.message.contains("marker")),
        }
    }
}
