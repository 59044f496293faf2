//! The one error type. Its codes are those of `WeftError` in the package.

use std::fmt;
use std::ops::Deref;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    InvalidArgument,
    InvalidBatch,
    ContextFull,
    InvalidModel,
    Unsupported,
    InvalidState,
    OutOfMemory,
    DeviceLost,
    Internal,
}

impl Code {
    pub fn name(self) -> &'static str {
        match self {
            Self::InvalidArgument => "invalid-argument",
            Self::InvalidBatch => "invalid-batch",
            Self::ContextFull => "context-full",
            Self::InvalidModel => "invalid-model",
            Self::Unsupported => "unsupported",
            Self::InvalidState => "invalid-state",
            Self::OutOfMemory => "out-of-memory",
            Self::DeviceLost => "device-lost",
            Self::Internal => "internal",
        }
    }
}

/// It is one pointer, so that a `Result` is cheap to pass on. Each `?` would otherwise copy all of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Details {
    pub code: Code,
    pub message: String,
    /// The path of the request's field that is at fault, such as `tools[1].function.parameters`.
    pub param: Option<Box<str>>,
    /// For [`Code::ContextFull`]: how many tokens are needed, and how many are available.
    pub tokens: Option<[usize; 2]>,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Deref for Error {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.0
    }
}

impl Error {
    #[cold]
    #[inline(never)]
    pub fn new(code: Code, message: fmt::Arguments<'_>) -> Self {
        Self(Details { code, message: fmt::format(message), param: None, tokens: None }.into())
    }

    /// Fails with "context-full" if more tokens are needed than are available.
    pub fn unless_fits(needed: usize, available: usize, message: fmt::Arguments<'_>) -> Result<()> {
        if needed <= available {
            return Ok(());
        }
        let mut error = Self::new(Code::ContextFull, message);
        error.0.tokens = Some([needed, available]);
        Err(error)
    }

    /// Blames a field of the request, unless the error already names one.
    pub fn at(mut self, param: &str) -> Self {
        self.0.param.get_or_insert_with(|| param.into());
        self
    }

    /// The same error, in other words.
    pub fn reworded(mut self, reword: impl FnOnce(&str) -> String) -> Self {
        self.0.message = reword(&self.message);
        self
    }

    /// For a caller that goes on without whatever has failed. A lack of memory must not be passed over in that way, since
    /// the result would then depend on what else is running.
    pub fn unless_out_of_memory(self) -> Result<Self> {
        if self.code == Code::OutOfMemory { Err(self) } else { Ok(self) }
    }

    /// Puts the name of what the error is about before its message.
    pub fn about(self, name: &str) -> Self {
        self.reworded(|message| format!("{name}: {message}"))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code.name(), self.message)
    }
}

impl std::error::Error for Error {}

/// Errors are thrown as plain objects, so that the worker can take any JavaScript `Error` from the module for a trap.
#[cfg(target_arch = "wasm32")]
impl From<Error> for wasm_bindgen::JsValue {
    fn from(error: Error) -> Self {
        let set = |object: &js_sys::Object, key: &str, value: Self| {
            js_sys::Reflect::set(object, &key.into(), &value).expect("a new object takes any property");
        };
        let failure = js_sys::Object::new();
        set(&failure, "code", error.code.name().into());
        set(&failure, "message", error.message.as_str().into());
        set(&failure, "param", error.param.as_deref().into());
        if let Some([needed, available]) = error.tokens {
            let tokens = js_sys::Object::new();
            set(&tokens, "needed", needed.into());
            set(&tokens, "available", available.into());
            set(&failure, "tokens", tokens.into());
        }
        failure.into()
    }
}

/// `error!(InvalidModel, "tensor {name} is missing")`
#[macro_export]
macro_rules! error {
    ($code:ident, $($message:tt)+) => {
        $crate::error::Error::new($crate::error::Code::$code, format_args!($($message)+))
    };
}

/// Returns an [`error!`].
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => {
        return Err($crate::error::error!($($error)+).into())
    };
}

/// Returns an [`error!`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            $crate::error::bail!($($error)+);
        }
    }};
}

pub use bail;
pub use ensure;
pub use error;
