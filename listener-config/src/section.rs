//! Reads an application's own keys into its own type.
//!
//! Only the type knows whether `APP_MAX_SIZE` is `max_size` or `max.size`, and whether `007` is a number, so the
//! entries stay flat and serde's requests pick from them.

use std::{collections::BTreeMap, fmt};

use serde::{
    Deserializer,
    de::{
        self, DeserializeOwned, IntoDeserializer, Visitor,
        value::{MapDeserializer, SeqDeserializer},
    },
    forward_to_deserialize_any,
};

use crate::{
    SettingsError,
    bind::{duration, flag},
    source::{Entry, Expander, Layer, Medium},
    spelling::{Word, after},
};

pub(crate) fn read<T: DeserializeOwned>(key: &str, layers: &[Layer], expander: &Expander) -> Result<T, SettingsError> {
    let ranked = layers.iter().enumerate().flat_map(|(rank, layer)| layer.iter().map(move |entry| (rank, entry)));
    let below = ranked.filter_map(|(rank, entry)| Some(Below { rank, entry, words: after(&entry.words, key)? }));
    let node = Node { key: key.into(), below: below.collect(), item: None, expander };
    let place = node.place();
    T::deserialize(node).map_err(|fault| SettingsError::new(fault.at(&place).message))
}

#[derive(Debug)]
struct Fault {
    message: String,
    is_placed: bool,
}

impl Fault {
    fn at(self, place: &str) -> Self {
        if self.is_placed { self } else { Self { message: format!("{place} {}", self.message), is_placed: true } }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Fault {}

// serde's own messages quote the value, which may be a secret.
impl de::Error for Fault {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self { message: format!("cannot be read: {message}"), is_placed: false }
    }

    fn invalid_type(_: de::Unexpected, expected: &dyn de::Expected) -> Self {
        Self::custom(format_args!("expected {expected}."))
    }

    fn invalid_value(found: de::Unexpected, expected: &dyn de::Expected) -> Self {
        Self::invalid_type(found, expected)
    }

    fn unknown_variant(_: &str, expected: &'static [&'static str]) -> Self {
        Self::custom(format_args!("expected one of: {}.", expected.join(", ")))
    }
}

/// An entry, and the words of its key that are still to be matched.
#[derive(Clone, Copy)]
struct Below<'a> {
    rank: usize,
    entry: &'a Entry,
    words: &'a [Word],
}

#[derive(Clone)]
struct Node<'a> {
    key: String,
    /// Weakest first.
    below: Vec<Below<'a>>,
    /// Set for an item of a comma list.
    item: Option<String>,
    expander: &'a Expander<'a>,
}

impl<'a> Node<'a> {
    fn own(&self) -> Option<&'a Entry> {
        self.below.iter().rfind(|below| below.words.is_empty()).map(|below| below.entry)
    }

    fn has_children(&self) -> bool {
        self.below.iter().any(|below| !below.words.is_empty())
    }

    fn is_unset(&self) -> bool {
        self.below.last().is_none_or(|last| last.words.is_empty() && self.text().is_ok_and(|text| text.is_empty()))
    }

    fn place(&self) -> String {
        self.below.last().map_or(self.key.clone(), |last| format!("{}: {}", last.entry.origin, self.key))
    }

    fn text(&self) -> Result<String, Fault> {
        let text = match (&self.item, self.own()) {
            (Some(item), _) => Ok(item.clone()),
            (None, Some(entry)) => self.expander.entry(entry),
            (None, None) => Err("needs a single value. Give it one.".into()),
        };
        text.map_err(|message| Fault { message, is_placed: false }.at(&self.place()))
    }

    fn child(&self, name: &str, below: Vec<Below<'a>>) -> Self {
        Self { key: format!("{}.{name}", self.key), below, item: None, expander: self.expander }
    }

    /// Groups entries by their next word. A variable cannot spell it exactly, so it joins one that is spelt alike.
    fn children(&self, entries: impl Iterator<Item = Below<'a>>) -> Vec<(String, Self)> {
        let (mut groups, mut spellings) = (BTreeMap::<&str, Vec<_>>::new(), BTreeMap::new());
        for below in entries {
            if let Some((first, words)) = below.words.split_first() {
                let alike = *spellings.entry(&first.folded).or_insert(&first.written);
                let name = if below.entry.medium == Medium::Environment { alike } else { &first.written };
                groups.entry(name).or_default().push(Below { words, ..below });
            }
        }
        groups.into_iter().map(|(name, below)| (name.into(), self.child(name, below))).collect()
    }

    fn visit_map<'de, V: Visitor<'de>>(&self, children: Vec<(String, Self)>, visitor: V) -> Result<V::Value, Fault> {
        let keyed =
            children.into_iter().map(|(name, child)| (Self { item: Some(name), ..self.child("", Vec::new()) }, child));
        visitor.visit_map(MapDeserializer::new(keyed)).map_err(|fault: Fault| fault.at(&self.place()))
    }

    fn scalar<T>(&self, visit: impl FnOnce(String) -> Result<T, Fault>) -> Result<T, Fault> {
        visit(self.text()?).map_err(|fault| fault.at(&self.place()))
    }
}

impl<'de> IntoDeserializer<'de, Fault> for Node<'_> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! numbers {
    ($($method:ident $visit:ident,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
            self.scalar(|text| match text.trim().parse() {
                Ok(number) => visitor.$visit(number),
                Err(_) => Err(de::Error::invalid_type(de::Unexpected::Other("text"), &visitor)),
            })
        }
    )*};
}

impl<'de> Deserializer<'de> for Node<'_> {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let is_list = self.below.last().and_then(|last| last.words.first()).and_then(Word::index).is_some();
        match self.own() {
            _ if self.item.is_some() => self.deserialize_string(visitor),
            _ if is_list => self.deserialize_seq(visitor),
            _ if self.has_children() => self.deserialize_map(visitor),
            Some(entry) if entry.is_string => self.deserialize_string(visitor),
            _ if self.is_unset() => visitor.visit_unit(),
            _ => self.scalar(|text| match (text.parse::<i64>(), text.parse()) {
                (Ok(number), _) if number.to_string() == text => visitor.visit_i64(number),
                (_, Ok(flag)) => visitor.visit_bool(flag),
                _ => match text.parse::<f64>() {
                    Ok(number) if number.is_finite() && format!("{number:?}") == text => visitor.visit_f64(number),
                    _ => visitor.visit_string(text),
                },
            }),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        name: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        if name == "Duration" && !self.has_children() {
            return self.scalar(|text| {
                let time = duration(text.trim()).map_err(<Fault as de::Error>::custom)?;
                visitor.visit_seq(SeqDeserializer::new([time.as_secs(), time.subsec_nanos().into()].into_iter()))
            });
        }
        let (mut matched, mut others) = (BTreeMap::<&str, Vec<_>>::new(), Vec::new());
        for below in &self.below {
            let rests = fields.iter().filter_map(|field| Some((*field, after(below.words, field)?)));
            match rests.min_by_key(|(_, words)| words.len()) {
                Some((field, words)) => matched.entry(field).or_default().push(Below { words, ..*below }),
                None if below.entry.medium != Medium::Environment => others.push(*below),
                None => {}
            }
        }
        let mut children: Vec<_> =
            matched.into_iter().map(|(field, below)| (field.into(), self.child(field, below))).collect();
        // Left out, an unset field takes its `#[serde(default)]`.
        children
            .retain(|(_, child): &(String, Self)| !child.is_unset() || child.own().is_some_and(|own| own.is_string));
        children.extend(self.children(others.into_iter()));
        self.visit_map(children, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.visit_map(self.children(self.below.iter().copied()), visitor)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        let items = match self.below.last() {
            None => Vec::new(),
            Some(last) if last.words.is_empty() => {
                let item = |text: &str| Self { item: Some(text.into()), ..self.child("item", vec![*last]) };
                self.text()?.split(',').map(str::trim).filter(|text| !text.is_empty()).map(item).collect()
            }
            Some(last) => {
                let mut items = self.children(self.below.iter().copied().filter(|below| below.rank == last.rank));
                if items.iter().any(|(index, _)| index.parse::<usize>().is_err()) {
                    return Err(<Fault as de::Error>::custom("expected a list.").at(&self.place()));
                }
                items.sort_by_key(|(index, _)| index.parse::<usize>().ok());
                items.into_iter().map(|(_, item)| item).collect()
            }
        };
        SeqDeserializer::new(items.into_iter()).deserialize_any(visitor).map_err(|fault: Fault| fault.at(&self.place()))
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Fault> {
        let variant = |text: String| {
            let known = variants.iter().find(|variant| crate::spelling::spells(&[Word::new(&text)], variant));
            known.map_or(text.clone(), |variant| (*variant).into())
        };
        if self.has_children() {
            let children =
                self.children(self.below.iter().copied()).into_iter().map(|(name, child)| (variant(name), child));
            return visitor.visit_enum(de::value::MapAccessDeserializer::new(MapDeserializer::new(children)));
        }
        self.scalar(|text| visitor.visit_enum(variant(text).into_deserializer()))
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        if self.is_unset() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.scalar(|text| visitor.visit_bool(flag(text.trim()).map_err(<Fault as de::Error>::custom)?))
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.scalar(|text| visitor.visit_string(text))
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        self.deserialize_string(visitor)
    }

    // A key that nobody reads may hold a placeholder that is not set.
    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Fault> {
        visitor.visit_unit()
    }

    numbers! {
        deserialize_i8 visit_i8, deserialize_i16 visit_i16, deserialize_i32 visit_i32, deserialize_i64 visit_i64,
        deserialize_u8 visit_u8, deserialize_u16 visit_u16, deserialize_u32 visit_u32, deserialize_u64 visit_u64,
        deserialize_i128 visit_i128, deserialize_u128 visit_u128, deserialize_f32 visit_f32, deserialize_f64 visit_f64,
        deserialize_char visit_char,
    }

    forward_to_deserialize_any! { bytes byte_buf unit unit_struct tuple tuple_struct identifier }
}
