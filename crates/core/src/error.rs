//! The one error type. Its codes are those of `WeftError` in the package.

use std::fmt;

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

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub code: Code,
    pub message: String,
    /// The path of the request's field that is at fault, such as `tools[1].function.parameters`.
    pub param: Option<Box<str>>,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub fn new(code: Code, message: fmt::Arguments<'_>) -> Self {
        Self { code, message: fmt::format(message), param: None }
    }

    /// Blames a field of the request, unless the error already names one.
    pub fn at(self, param: &str) -> Self {
        Self { param: self.param.or_else(|| Some(param.into())), ..self }
    }

    /// For a caller that goes on without whatever has failed. A lack of memory must not be passed over in that way, since
    /// the result would then depend on what else is running.
    pub fn unless_out_of_memory(self) -> Result<Self> {
        if self.code == Code::OutOfMemory { Err(self) } else { Ok(self) }
    }

    /// Puts the name of what the error is about before its message.
    pub fn about(self, name: &str) -> Self {
        Self { message: format!("{name}: {}", self.message), ..self }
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
    fn from(Error { code, message, param }: Error) -> Self {
        let (failure, param) = (js_sys::Object::new(), param.as_deref().map(|param| ("param", param)));
        for (key, text) in [("code", code.name()), ("message", &message)].into_iter().chain(param) {
            js_sys::Reflect::set(&failure, &key.into(), &text.into()).expect("a new object takes any property");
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
