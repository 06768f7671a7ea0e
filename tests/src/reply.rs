//! An HTTP answer, with the assertions that scenarios make about one.

use std::fmt;

use http::HeaderMap;

use crate::Object;

#[must_use = "say what the answer should be"]
pub struct Reply {
    /// The request, for messages.
    pub(crate) request: String,
    /// The HTTP status, or 0 if there was no answer; then the body says why.
    pub code: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Reply {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.code)
    }

    /// The body as JSON, or `null`.
    pub fn object(&self) -> Object {
        Object(serde_json::from_str(&self.body).unwrap_or_default())
    }

    /// A refusal's message.
    pub fn message(&self) -> String {
        self.object()["message"].as_str().unwrap_or(&self.body).to_owned()
    }

    pub fn warnings(&self) -> Vec<String> {
        let headers = self.headers.get_all("warning").iter();
        headers.map(|header| String::from_utf8_lossy(header.as_bytes()).replace("\\\"", "\"")).collect()
    }

    /// For [`eventually`](crate::eventually): the reply, if it has this status.
    pub fn having(self, code: u16) -> Result<Self, String> {
        if self.code == code { Ok(self) } else { Err(self.to_string()) }
    }

    #[track_caller]
    pub fn admitted(&self) -> &Self {
        self.expect(self.is_success(), "success")
    }

    #[track_caller]
    pub fn refused(&self, code: u16) -> &Self {
        self.expect(self.code == code, &format!("status {code}"))
    }

    #[track_caller]
    pub fn saying(&self, text: &str) -> &Self {
        self.expect(self.message().contains(text), &format!("a message with {text:?}"))
    }

    #[track_caller]
    pub fn not_saying(&self, text: &str) -> &Self {
        self.expect(!self.message().contains(text), &format!("a message without {text:?}"))
    }

    #[track_caller]
    pub fn warning(&self, text: &str) -> &Self {
        self.expect(
            self.warnings().iter().any(|each| each.contains(text)),
            &format!("a warning with {text:?}"),
        )
    }

    #[track_caller]
    pub fn without_warnings(&self) -> &Self {
        self.expect(self.warnings().is_empty(), "no warning")
    }

    #[track_caller]
    fn expect(&self, condition: bool, what: &str) -> &Self {
        assert!(condition, "expected {what}, but {self}");
        self
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} got {}: {}\nwarnings: {:?}", self.request, self.code, self.message(), self.warnings())
    }
}
