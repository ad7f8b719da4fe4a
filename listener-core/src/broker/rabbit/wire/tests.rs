use bytes::Bytes;
use lapin::protocol::{basic::parse_properties, constants::FRAME_BODY};
use proptest::{collection, prelude::*};

use super::{MAX_NESTING, decode, encode, frame, raw};
use crate::{
    broker::{BrokerError, BrokerErrorKind},
    message::{
        HeaderValue, Headers, Outgoing, Properties,
        arbitrary::{bytes, config, properties, text, value},
    },
};

const FRAME_MAX: usize = 131_072;

/// The class, weight and body size that start a content header.
const PREAMBLE: [u8; 12] = [0, 60, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];

/// The flags and properties of a content header.
fn write(properties: &Properties) -> Result<Vec<u8>, BrokerError> {
    let head = encode::head(1, &Outgoing { properties: properties.clone(), ..Outgoing::default() }, FRAME_MAX)?;
    let mut frames = head.as_slice();
    frame::take(&mut frames).unwrap().unwrap();
    Ok(frame::take(&mut frames).unwrap().unwrap().payload.strip_prefix(&PREAMBLE).unwrap().to_vec())
}

fn read(list: &[u8]) -> Result<Properties, frame::Malformed> {
    let mut properties = Properties::default();
    decode::content_header(&[&PREAMBLE, list].concat(), &mut properties).map(|_| properties)
}

fn short(bytes: &[u8]) -> Vec<u8> {
    [&[bytes.len() as u8], bytes].concat()
}

fn long(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

fn only_headers(table: &[u8]) -> Vec<u8> {
    [vec![0x20, 0], long(table)].concat()
}

/// A header `deep` with this many arrays, one inside the other.
fn nested(arrays: usize) -> Vec<u8> {
    let lengths = (0..arrays as u32).rev().flat_map(|inner| [&b"A"[..], &(5 * inner).to_be_bytes()].concat());
    short(b"deep").into_iter().chain(lengths).collect()
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn properties_are_read_as_they_were_written(properties in properties()) {
        prop_assert_eq!(read(&write(&properties).unwrap()), Ok(properties));
    }

    #[test]
    fn lapin_encodes_properties_in_the_same_way(properties in properties()) {
        let ours = write(&properties).unwrap();
        let (rest, theirs) = parse_properties(ours.as_slice()).unwrap();
        prop_assert!(rest.is_empty());
        let ids = [theirs.correlation_id(), theirs.reply_to(), theirs.message_id(), theirs.kind(), theirs.app_id()];
        let Properties { correlation_id, reply_to, message_id, kind, app_id, .. } = properties;
        prop_assert_eq!(ids.map(|id| id.clone().map(String::from)), [correlation_id, reply_to, message_id, kind, app_id]);
        prop_assert_eq!(lapin::protocol::basic::gen_properties(&theirs)(Vec::new().into()).unwrap().into_inner().0, ours);
    }

    #[test]
    fn any_bytes_in_any_short_string_are_sent_on_unchanged(strings in proptest::array::uniform11(bytes())) {
        let [content_type, encoding, outer, inner, others @ ..] = strings.map(|bytes| short(&bytes));
        let table = [outer, b"F".to_vec(), long(&[inner, b"V".to_vec()].concat())].concat();
        let original = [vec![0b1110_0111, 0b1011_1000], content_type, encoding, long(&table), others.concat()].concat();
        prop_assert_eq!(write(&read(&original).unwrap()).unwrap(), original);
    }

    #[test]
    fn damaged_headers_are_always_read_and_can_be_sent_on(
        headers in collection::btree_map(text(), value(), 1..5),
        damage in collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
    ) {
        let mut table = encode::arguments(&headers).unwrap().split_off(4);
        for (place, byte) in damage {
            *place.get_mut(&mut table) = byte;
        }
        let sent_on = write(&read(&only_headers(&table)).unwrap()).unwrap();
        prop_assert!(sent_on.len() >= only_headers(&table).len(), "bytes were lost");
    }

    #[test]
    fn no_input_makes_a_reader_panic(input in collection::vec(any::<u8>(), 0..300)) {
        let _ = (read(&input), decode::delivery(&input, "".into()), decode::returned(&input));
        let _ = frame::take(&mut input.as_slice());
    }

    #[test]
    fn a_body_is_split_into_frames_that_are_taken_only_when_whole(size in 0..200_usize, cut in 0..300_usize) {
        let (body, mut out) = ((0..size).map(|n| n as u8).collect::<Vec<_>>(), Vec::new());
        encode::body(&mut out, 7, &body, 64);
        let (mut input, mut taken) = (&out[..cut.min(out.len())], Vec::<u8>::new());
        while let Some(frame) = frame::take(&mut input).unwrap() {
            prop_assert!((frame.kind, frame.channel) == (FRAME_BODY, 7) && frame.bytes.len() <= 64);
            taken.extend(frame.payload);
        }
        prop_assert_eq!(&taken, &body[..if cut >= out.len() { size } else { cut / 64 * 56 }]);
    }
}

#[test]
fn a_header_that_nests_too_deep_is_kept_as_bytes_beside_the_others() {
    let deepest = only_headers(&nested(MAX_NESTING - 1));
    assert_eq!(write(&read(&deepest).unwrap()).unwrap(), deepest);
    for arrays in [MAX_NESTING, 100_000] {
        let headers = read(&only_headers(&[nested(arrays), short(b"next"), b"V".to_vec()].concat())).unwrap().headers;
        let kept = (raw::HEADERS.to_owned(), Bytes::from(nested(arrays)).into());
        assert_eq!(headers, Headers::from([kept, ("next".to_owned(), HeaderValue::Void)]));
    }
}

#[test]
fn of_two_headers_with_one_name_the_first_counts_and_the_second_is_kept() {
    let headers = read(&only_headers(b"\x01ab\x01\x01ab\x02")).unwrap().headers;
    assert_eq!((&headers["a"], &headers[raw::HEADERS]), (&HeaderValue::I8(1), &Bytes::from("\x01ab\x02").into()));
}

#[test]
fn bytes_are_restored_only_into_a_field_that_was_not_changed() {
    let ids = |correlation: &[u8], user: &[u8]| [vec![0b100, 0b1_0000], short(correlation), short(user)].concat();
    let original = read(&ids(b"\xff", b"\xfe")).unwrap();
    assert_eq!(original.correlation_id.as_deref(), Some(r"\xff"));

    let copy = Properties { correlation_id: Some("new".to_owned()), user_id: None, ..original.clone() };
    assert_eq!(read(&write(&copy).unwrap()), Ok(copy));
    let reply = Properties { correlation_id: None, ..original };
    assert_eq!(write(&reply).unwrap(), ids(b"\xff", b"\xfe"));
}

#[test]
fn a_producer_cannot_use_the_raw_headers_to_set_ordinary_fields() {
    let forged = [("x-listener-raw-name-4343", "CC".into()), (raw::REPLY_TO, Bytes::from("elsewhere").into())];
    let properties = Properties { headers: forged.map(|(name, value)| (name.into(), value)).into(), ..<_>::default() };
    assert_eq!(read(&write(&properties).unwrap()), Ok(properties));
}

#[test]
fn what_the_protocol_cannot_carry_is_invalid() {
    let header = |name: &str, value| Properties { headers: [(name.to_owned(), value)].into(), ..<_>::default() };
    let too_deep = (0..MAX_NESTING).fold(HeaderValue::Void, |inner, _| vec![inner].into());
    for (properties, words) in [
        (Properties { message_id: Some("é".repeat(128)), ..<_>::default() }, "is 256 bytes long"),
        (Properties { app_id: Some("a\0b".to_owned()), ..<_>::default() }, "holds a NUL"),
        (header(&"n".repeat(256), HeaderValue::Void), "the header name"),
        (header("deep", too_deep), "nest more than 64"),
        (header("large", "x".repeat(FRAME_MAX).into()), "frame_max"),
    ] {
        let error = write(&properties).unwrap_err();
        assert!(error.kind() == BrokerErrorKind::Invalid && error.to_string().contains(words), "{error}");
    }
}
