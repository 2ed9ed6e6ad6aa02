//! Messages to publish, with control over every byte.

#[derive(Clone, Debug)]
pub enum Value {
    Text(String),
    Int(i64),
    Bool(bool),
    Array(Vec<Value>),
    Table(Vec<(Vec<u8>, Value)>),
    /// A type tag and its value, as they go on the wire.
    Raw(Vec<u8>),
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Text(text.into())
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Int(number)
    }
}

impl Value {
    pub fn tagged(tag: u8, value: &[u8]) -> Self {
        Self::Raw([&[tag], value].concat())
    }

    pub fn sized(tag: u8, value: &[u8]) -> Self {
        Self::tagged(tag, &long(value))
    }

    pub fn encode(&self) -> Vec<u8> {
        let (tag, value) = match self {
            Self::Text(text) => (b'S', long(text.as_bytes())),
            Self::Int(number) => (b'l', number.to_be_bytes().into()),
            Self::Bool(flag) => (b't', vec![u8::from(*flag)]),
            Self::Array(items) => {
                (b'A', long(&items.iter().flat_map(Self::encode).collect::<Vec<_>>()))
            }
            Self::Table(entries) => (b'F', encode_table(entries)),
            Self::Raw(bytes) => return bytes.clone(),
        };
        [vec![tag], value].concat()
    }
}

pub fn table(entries: &[(&str, Value)]) -> Value {
    Value::Table(
        entries.iter().map(|(key, value)| (key.as_bytes().into(), value.clone())).collect(),
    )
}

pub fn encode_table(entries: &[(Vec<u8>, Value)]) -> Vec<u8> {
    long(
        &entries
            .iter()
            .flat_map(|(key, value)| [short(key), value.encode()].concat())
            .collect::<Vec<_>>(),
    )
}

pub fn short(text: impl AsRef<[u8]>) -> Vec<u8> {
    [&[u8::try_from(text.as_ref().len()).unwrap()], text.as_ref()].concat()
}

pub fn long(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

const PROPERTIES: [&str; 14] = [
    "content_type",
    "content_encoding",
    "headers",
    "delivery_mode",
    "priority",
    "correlation_id",
    "reply_to",
    "expiration",
    "message_id",
    "timestamp",
    "type",
    "user_id",
    "app_id",
    "cluster_id",
];

/// Persistent, and to the default exchange, unless told otherwise.
#[derive(Clone, Debug)]
pub struct Draft {
    pub exchange: String,
    pub key: Vec<u8>,
    pub body: Vec<u8>,
    headers: Vec<(Vec<u8>, Value)>,
    properties: [Option<Vec<u8>>; 14],
}

impl Draft {
    pub fn new(key: impl AsRef<[u8]>, body: impl AsRef<[u8]>) -> Self {
        let (key, body) = (key.as_ref().into(), body.as_ref().into());
        let draft = Self {
            exchange: String::new(),
            key,
            body,
            headers: Vec::new(),
            properties: Default::default(),
        };
        draft.set("delivery_mode", vec![2])
    }

    pub fn via(self, exchange: &str) -> Self {
        Self { exchange: exchange.into(), ..self }
    }

    pub fn header(mut self, key: impl AsRef<[u8]>, value: impl Into<Value>) -> Self {
        self.headers.push((key.as_ref().into(), value.into()));
        let encoded = encode_table(&self.headers);
        self.set("headers", encoded)
    }

    pub fn property(self, name: &str, text: impl AsRef<[u8]>) -> Self {
        self.set(name, short(text))
    }

    pub fn priority(self, priority: u8) -> Self {
        self.set("priority", vec![priority])
    }

    pub fn timestamp(self, time: u64) -> Self {
        self.set("timestamp", time.to_be_bytes().into())
    }

    fn set(mut self, name: &str, encoded: Vec<u8>) -> Self {
        self.properties[PROPERTIES.iter().position(|known| *known == name).unwrap()] =
            Some(encoded);
        self
    }

    pub fn encoded_properties(&self) -> Vec<u8> {
        let flags = self.properties.iter().enumerate().filter(|(_, value)| value.is_some());
        let flags = flags.fold(0u16, |flags, (index, _)| flags | 0x8000 >> index);
        flags
            .to_be_bytes()
            .into_iter()
            .chain(self.properties.iter().flatten().flatten().copied())
            .collect()
    }
}
