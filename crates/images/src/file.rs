//! Decodes a picture's file.

use crate::jpeg::{self, ProgressiveJpeg};
use crate::picture::{DAMAGED, Original, Picture, Size};
use image::metadata::Orientation;
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader};
use std::io::Cursor;
use weft_core::error::{Error, Result, ensure, error};

/// Fails with "unsupported" if the file has none of the formats that this module reads.
pub fn open(file: &[u8]) -> Result<Box<dyn Original + '_>> {
    ensure!(!file.is_empty(), InvalidArgument, "the file is empty");
    let unknown = |_| {
        let start = file[..file.len().min(16)].escape_ascii();
        error!(Unsupported, "the file is no JPEG, PNG, WebP, GIF or BMP picture: it starts with \"{start}\"")
    };
    let format = image::guess_format(file).map_err(unknown)?;
    let mut reader = ImageReader::with_format(Cursor::new(file), format);
    reader.no_limits();
    let mut decoder = reader.into_decoder().map_err(refusal)?;
    let (width, height) = decoder.dimensions();
    let size = Size { width, height }.checked()?;
    ensure!(format != ImageFormat::Jpeg || jpeg::has_end(file), InvalidArgument, "{DAMAGED}: the JPEG has no end");
    let orientation = decoder.orientation().map_err(refusal)?;

    if orientation == Orientation::NoTransforms
        && let Some(jpeg) = ProgressiveJpeg::new(file, size)
    {
        return Ok(Box::new(jpeg));
    }
    Ok(Box::new(Picture::from_image(DynamicImage::from_decoder(decoder).map_err(refusal)?, orientation)))
}

fn refusal(cause: ImageError) -> Error {
    match cause {
        ImageError::Unsupported(_) => error!(Unsupported, "the picture cannot be read: {cause}"),
        _ => error!(InvalidArgument, "{DAMAGED}: {cause}"),
    }
}
