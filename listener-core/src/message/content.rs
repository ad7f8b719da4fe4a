//! The one way from a body on the wire to bytes, text or JSON.

use std::{borrow::Cow, io::Read};

use bytes::{Buf, Bytes};
use encoding_rs::{Encoding, UTF_8, UTF_16BE};
use flate2::read::{MultiGzDecoder, ZlibDecoder};
use serde::de::DeserializeOwned;

use super::Properties;

const JAVA_OBJECT: &str = "application/x-java-serialized-object";
const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
const MOST_COMPRESSIONS: usize = 4;

/// A body that cannot be read as it was asked for.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct ContentError(String);

/// A body with its compression undone.
#[derive(Clone, Debug)]
pub struct Content<'a> {
    bytes: Bytes,
    content_type: &'a str,
    /// What `content_encoding` names besides compression. Spring puts the charset there.
    other_encoding: Option<&'a str>,
}

impl<'a> Content<'a> {
    /// Undoes the compression that `content_encoding` names, up to `max_inflated` bytes.
    pub fn new(properties: &'a Properties, body: Bytes, max_inflated: u64) -> Result<Self, ContentError> {
        let (mut gzip, mut deflate, mut other_encoding) = (0, 0, None);
        for name in properties.content_encoding.iter().flat_map(|list| list.split([',', ':'])).map(str::trim) {
            let is_any = |names: &[&str]| names.iter().any(|known| name.eq_ignore_ascii_case(known));
            if is_any(&["gzip", "x-gzip"]) {
                gzip += 1;
            } else if is_any(&["deflate"]) {
                deflate += 1;
            } else if !is_any(&["", "identity", "binary", "7bit", "8bit"]) {
                other_encoding.get_or_insert(name);
            }
        }
        if gzip + deflate > MOST_COMPRESSIONS {
            return Err(ContentError(format!("content_encoding names more than {MOST_COMPRESSIONS} compressions")));
        }

        let mut bytes = body;
        while gzip + deflate > 0 {
            // Spring lists the outermost compression first and HTTP lists it last. The magic number settles it.
            bytes = if deflate == 0 || (gzip > 0 && bytes.starts_with(&GZIP_MAGIC)) {
                gzip -= 1;
                inflate("gzip", MultiGzDecoder::new(&*bytes), max_inflated)?
            } else {
                deflate -= 1;
                inflate("deflate", ZlibDecoder::new(&*bytes), max_inflated)?
            };
        }
        Ok(Self { bytes, content_type: properties.content_type.as_deref().unwrap_or_default(), other_encoding })
    }

    /// The bytes.
    pub fn bytes(&self) -> Bytes {
        self.bytes.clone()
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes.len()
    }

    /// The text, in the charset that the message names, else UTF-8, without a byte order mark.
    pub fn text(&self) -> Result<Cow<'_, str>, ContentError> {
        self.decode(self.charset()?)
    }

    /// The value of a JSON body. Producers label JSON in too many ways for the media type to be required.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, ContentError> {
        // A body that parses as JSON was not garbled by an encoding that we don't know.
        let charset = self.charset();
        let value = self.decode(charset.as_ref().unwrap_or(&UTF_8)).and_then(|text| {
            serde_json::from_str(&text).map_err(|error| {
                ContentError(format!("the body ({}) is not the expected JSON: {error}", self.description()))
            })
        });
        value.map_err(|error| charset.err().unwrap_or(error))
    }

    /// The parts of a batch made by Spring's `BatchingRabbitTemplate`, each behind a four-byte length.
    pub(crate) fn spring_batch_parts(&self) -> impl Iterator<Item = Result<Bytes, ContentError>> + use<> {
        let mut rest = self.bytes();
        std::iter::from_fn(move || {
            rest.has_remaining().then(|| match rest.try_get_u32().map(|length| length as usize) {
                Ok(length) if length <= rest.len() => Ok(rest.split_to(length)),
                _ => {
                    rest.clear();
                    Err(ContentError("the producer's batch is corrupt: a part is longer than the body".into()))
                }
            })
        })
    }

    /// What `content_encoding` says once the compression is undone.
    pub(crate) fn remaining_encoding(&self) -> Option<&str> {
        self.other_encoding
    }

    fn charset(&self) -> Result<&'static Encoding, ContentError> {
        // Not a strict media type parser: a stray space or semicolon must not hide the charset.
        let mut parameters = self.content_type.split(';').skip(1).filter_map(|parameter| parameter.split_once('='));
        let parameter = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("charset"));
        let from_encoding = self.other_encoding.map(charset_named).transpose()?;
        let from_type = parameter.map(|(_, name)| charset_named(name.trim().trim_matches('"'))).transpose()?;
        Ok(from_type.or(from_encoding).unwrap_or(UTF_8))
    }

    fn decode(&self, charset: &'static Encoding) -> Result<Cow<'_, str>, ContentError> {
        if self.content_type.get(..JAVA_OBJECT.len()).is_some_and(|start| start.eq_ignore_ascii_case(JAVA_OBJECT)) {
            return Err(ContentError(format!(
                "the body is a Java-serialised object ({JAVA_OBJECT}), which only Java can read. \
                 Give the producer a JSON message converter."
            )));
        }
        let (charset, mark) = Encoding::for_bom(&self.bytes).unwrap_or((charset, 0));
        charset
            .decode_without_bom_handling_and_without_replacement(&self.bytes[mark..])
            .ok_or_else(|| ContentError(format!("the body ({}) is not valid {}", self.description(), charset.name())))
    }

    fn description(&self) -> String {
        let content_type = if self.content_type.is_empty() { "no content type" } else { self.content_type };
        format!("{} bytes, {content_type}", self.bytes.len())
    }
}

fn charset_named(name: &str) -> Result<&'static Encoding, ContentError> {
    // Without a byte order mark UTF-16 is big-endian for RFC 2781 and Java, though not for web browsers.
    let known = name.eq_ignore_ascii_case("utf-16").then_some(UTF_16BE);
    known.or_else(|| Encoding::for_label_no_replacement(name.as_bytes())).ok_or_else(|| {
        ContentError(format!("the body is encoded as {name:?}, which is neither gzip, deflate nor a known charset"))
    })
}

fn inflate(name: &str, decoder: impl Read, limit: u64) -> Result<Bytes, ContentError> {
    let mut inflated = Vec::new();
    decoder
        .take(limit.saturating_add(1))
        .read_to_end(&mut inflated)
        .map_err(|error| ContentError(format!("content_encoding says {name}, but the body is not: {error}")))?;
    if inflated.len() as u64 > limit {
        return Err(ContentError(format!("the {name} body inflates past max-inflated-size ({limit} bytes)")));
    }
    Ok(inflated.into())
}

#[cfg(test)]
mod tests {
    use flate2::{Compression, read};
    use proptest::{collection::vec, prelude::*, sample::Index};

    use super::{super::arbitrary, *};

    const JSON: &str = "\"café\"";

    fn read_all(mut reader: impl Read) -> Vec<u8> {
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes).unwrap();
        bytes
    }

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        read_all(read::GzEncoder::new(bytes, Compression::fast()))
    }

    fn deflate(bytes: &[u8]) -> Vec<u8> {
        read_all(read::ZlibEncoder::new(bytes, Compression::fast()))
    }

    fn labelled(content_type: &str, content_encoding: &str) -> Properties {
        let given = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        Properties {
            content_type: given(content_type),
            content_encoding: given(content_encoding),
            ..Default::default()
        }
    }

    fn json(content_type: &str, content_encoding: &str, body: Vec<u8>) -> Result<String, ContentError> {
        Content::new(&labelled(content_type, content_encoding), body.into(), 1000)?.json()
    }

    #[test]
    fn json_is_read_as_producers_really_send_it() {
        let plain = || JSON.as_bytes().to_vec();
        let big_endian = |text: &str| text.encode_utf16().flat_map(u16::to_be_bytes).collect();
        let little_endian = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let latin = || b"\"caf\xe9\"".to_vec();
        for (content_type, content_encoding, body) in [
            ("", "", plain()),
            ("Application/JSON; Charset=\"UTF-8\"", "identity", plain()),
            ("application/vnd.shop+json;v=2", "utf8", plain()),
            ("text/plain", "UTF-8", plain()),
            ("application/json", "unheard-of", plain()),
            ("application/json", "", format!("\u{feff}{JSON}").into_bytes()),
            ("application/json; charset=ISO-8859-1", "", latin()),
            ("application/json ; charset=ISO-8859-1;", "", latin()),
            ("application/json", "ISO-8859-1", latin()),
            ("application/json", "UTF-16", big_endian(JSON)),
            ("application/json", "UTF-16", little_endian(&format!("\u{feff}{JSON}"))),
            ("application/json; charset=utf-16le", "", little_endian(JSON)),
            ("application/json", "GZIP", gzip(&plain())),
            ("application/json", "gzip:UTF-8", gzip(&plain())),
            ("application/json", "gzip, ISO-8859-1", gzip(&latin())),
            ("application/json", "deflate, UTF-8", deflate(&plain())),
            ("application/json", "deflate, gzip", gzip(&deflate(&plain()))),
            ("application/json", "gzip, deflate, UTF-8", gzip(&deflate(&plain()))),
        ] {
            let value = json(content_type, content_encoding, body).map_err(|error| error.to_string());
            assert_eq!(value.as_deref(), Ok("café"), "{content_type} / {content_encoding}");
        }
    }

    #[test]
    fn an_undecodable_body_says_what_it_was() {
        for (content_type, content_encoding, body, expected) in [
            (JAVA_OBJECT, "", b"\xac\xed\0\x05".to_vec(), "Java-serialised"),
            ("application/xml", "", b"<a/>".to_vec(), "4 bytes, application/xml"),
            ("", "", b"\n  \"torn".to_vec(), "line 2 column 7"),
            ("", "", b"\"caf\xe9\"".to_vec(), "not valid UTF-8"),
            ("", "gzip", JSON.as_bytes().to_vec(), "says gzip"),
            ("", "br", b"\x0b\x02\x80".to_vec(), "\"br\""),
            ("", "gzip", gzip(&[b' '; 1001]), "max-inflated-size (1000 bytes)"),
            ("", "gzip,gzip,gzip,gzip,gzip", Vec::new(), "more than 4"),
        ] {
            let error = json(content_type, content_encoding, body).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }

    #[test]
    fn text_in_an_unknown_encoding_is_refused_rather_than_garbled() {
        let properties = labelled("text/plain", "base64");
        assert!(Content::new(&properties, "Y2Fm".into(), 1000).unwrap().text().is_err());
    }

    #[test]
    fn a_producer_batch_splits_at_its_lengths() {
        let properties = Properties::default();
        let parts = |body: &'static [u8]| {
            Content::new(&properties, body.into(), 0).unwrap().spring_batch_parts().collect::<Result<Vec<_>, _>>()
        };
        assert_eq!(parts(b"\0\0\0\x02ab\0\0\0\0\0\0\0\x01c").unwrap(), ["ab", "", "c"]);
        assert!(parts(b"\0\0\0\x03ab").is_err());
        assert!(parts(b"\xff\xff\xff\xffab").is_err());
        assert!(parts(b"\0\0\0\x01a\0\0").is_err());
    }

    proptest! {
        #![proptest_config(arbitrary::config())]

        #[test]
        fn text_survives_any_compressions_listed_in_either_order(
            text in arbitrary::text(),
            layers in vec(any::<bool>(), 0..=MOST_COMPRESSIONS),
            (outermost_first, is_wide) in any::<(bool, bool)>(),
        ) {
            let marked = format!("\u{feff}{text}");
            let plain = if is_wide { marked.encode_utf16().flat_map(u16::to_le_bytes).collect() } else { marked.into_bytes() };
            let body = layers.iter().fold(plain, |body, &is_gzip| if is_gzip { gzip(&body) } else { deflate(&body) });
            let mut names: Vec<_> = layers.iter().map(|&is_gzip| if is_gzip { "gzip" } else { "deflate" }).collect();
            if outermost_first {
                names.reverse();
            }
            let properties = labelled("text/plain", &names.join(", "));
            let content = Content::new(&properties, body.into(), 1000).unwrap();
            prop_assert_eq!(content.text().unwrap(), text);
        }

        #[test]
        fn a_damaged_gzip_body_is_refused_or_right(body in arbitrary::bytes(), (place, byte) in any::<(Index, u8)>()) {
            let mut packed = gzip(&body);
            *place.get_mut(&mut packed) = byte;
            if let Ok(content) = Content::new(&labelled("", "gzip"), packed.into(), 1000) {
                prop_assert_eq!(content.bytes(), body);
            }
        }

        #[test]
        fn no_label_or_body_makes_a_reader_panic(
            content_type in r#"(text/plain|application/x-java-serialized-objec|[; ="]|charset=|utf-16|latin1|\PC){0,8}"#,
            content_encoding in r"(gzip|deflate|utf-8|[,: ]|\PC){0,4}",
            body in arbitrary::bytes(),
        ) {
            if let Ok(content) = Content::new(&labelled(&content_type, &content_encoding), body.into(), 1000) {
                let _ = (content.text(), content.json::<serde_json::Value>(), content.spring_batch_parts().count());
            }
        }

        #[test]
        fn a_producer_batch_that_is_cut_gives_only_whole_parts(parts in vec(arbitrary::bytes(), 0..6), cut in any::<Index>()) {
            let framed = parts.iter().map(|part| [&(part.len() as u32).to_be_bytes()[..], part].concat());
            let (whole, properties) = (Bytes::from(framed.collect::<Vec<_>>().concat()), Properties::default());
            let split = |body| Content::new(&properties, body, 0).unwrap().spring_batch_parts().collect::<Result<Vec<_>, _>>();
            prop_assert_eq!(&split(whole.clone()).unwrap(), &parts);
            let kept = cut.index(whole.len() + 1);
            if let Ok(found) = split(whole.slice(..kept)) {
                prop_assert_eq!(&found, &parts[..found.len()]);
                prop_assert_eq!(found.iter().map(|part| 4 + part.len()).sum::<usize>(), kept);
            }
        }
    }
}
