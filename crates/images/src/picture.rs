//! A picture's pixels, and resampling them as Pillow and torchvision do.

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x3;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};
use image::metadata::Orientation;
use image::{DynamicImage, RgbImage};
use weft_core::error::{Result, ensure};
use weft_core::heap::zeroed;

/// The largest sensors of phones have 200 million.
const MAX_PIXELS: u64 = 1 << 28;
const MAX_SIDE: u32 = 1 << 16;

pub const DAMAGED: &str = "the picture's file is damaged or cut short";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub width: u32,
    pub height: u32,
}

impl Size {
    pub fn square(side: u32) -> Self {
        Self { width: side, height: side }
    }

    pub fn area(self) -> f64 {
        f64::from(self.width) * f64::from(self.height)
    }

    pub fn ratio(self) -> f64 {
        f64::from(self.width) / f64::from(self.height)
    }

    pub fn map(self, side: impl Fn(f64) -> f64) -> Self {
        Self { width: side(self.width.into()) as u32, height: side(self.height.into()) as u32 }
    }

    pub fn transposed_if(self, transposes: bool) -> Self {
        if transposes { Self { width: self.height, height: self.width } } else { self }
    }

    pub fn checked(self) -> Result<Self> {
        let Self { width, height } = self;
        ensure!(
            width.min(height) > 0 && width.max(height) <= MAX_SIDE && self.area() <= MAX_PIXELS as f64,
            InvalidArgument,
            "the picture has {width} × {height} pixels; the limits are 1 to {MAX_SIDE} a side, and {MAX_PIXELS} in all"
        );
        Ok(self)
    }
}

/// What the smaller copies of a picture are made from.
pub trait Original {
    /// Its size when it is upright.
    fn size(&self) -> Size;
    /// An upright copy of another size. The publishers' processors resample the width first, and round to bytes before
    /// they take the height.
    fn resized(&self, size: Size, filter: FilterType) -> Result<Picture>;
}

pub struct Picture {
    /// As the file has them. A photo is turned upright only once it is small.
    pixels: RgbImage,
    orientation: Orientation,
}

impl Picture {
    pub(crate) fn from_image(image: DynamicImage, orientation: Orientation) -> Self {
        let size = Size { width: image.width(), height: image.height() };
        let mut bytes =
            if image.color().has_alpha() { image.into_rgba8().into_raw() } else { image.into_rgb8().into_raw() };
        let count = size.area() as usize;
        if bytes.len() > 3 * count {
            for pixel in 0..count {
                let flat = on_white(&bytes[4 * pixel..][..4]);
                bytes[3 * pixel..][..3].copy_from_slice(&flat);
            }
            bytes.truncate(3 * count);
            bytes.shrink_to_fit();
        }
        Self { orientation, ..Self::from_bytes(size, bytes) }
    }

    /// A picture that [`Self::set_pixels`] fills.
    pub fn blank(width: u32, height: u32) -> Result<Self> {
        let size = Size { width, height }.checked()?;
        Ok(Self::from_bytes(size, zeroed(3 * size.area() as u64, "the picture")?.into()))
    }

    pub(crate) fn from_bytes(Size { width, height }: Size, bytes: Vec<u8>) -> Self {
        let pixels = RgbImage::from_raw(width, height, bytes).expect("there are three bytes for each pixel");
        Self { pixels, orientation: Orientation::NoTransforms }
    }

    /// Sets pixels from number `first` on. Each has one channel for grey, three for RGB or four for RGBA.
    pub fn set_pixels(&mut self, first: usize, bytes: &[u8], channels: usize) {
        for (out, pixel) in self.pixels.as_chunks_mut().0[first..].iter_mut().zip(bytes.chunks_exact(channels)) {
            *out = on_white(pixel);
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.pixels
    }

    fn is_sideways(&self) -> bool {
        use Orientation::*;
        matches!(self.orientation, Rotate90 | Rotate270 | Rotate90FlipH | Rotate270FlipH)
    }

    pub(crate) fn resampled(&self, size: Size, filter: FilterType) -> Result<Self> {
        let mut bytes = zeroed(3 * size.area() as u64, "the picture")?;
        let source = TypedImageRef::<U8x3>::from_buffer(self.pixels.width(), self.pixels.height(), &self.pixels);
        let mut target = TypedImage::from_buffer(size.width, size.height, &mut bytes).expect("it is of that size");
        let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(filter));
        Resizer::new()
            .resize_typed(&source.expect("it is of that size"), &mut target, &options)
            .expect("nothing is cropped");
        Ok(Self::from_bytes(size, bytes.into()))
    }

    /// The pixels of a part of an upright picture.
    pub(crate) fn crop(&self, [x, y]: [u32; 2], Size { width, height }: Size) -> Vec<u8> {
        let rows = self.pixels.chunks(3 * self.pixels.width() as usize).skip(y as usize).take(height as usize);
        Vec::from_iter(rows.map(|row| &row[3 * x as usize..][..3 * width as usize])).concat()
    }
}

impl Original for Picture {
    fn size(&self) -> Size {
        Size { width: self.pixels.width(), height: self.pixels.height() }.transposed_if(self.is_sideways())
    }

    fn resized(&self, size: Size, filter: FilterType) -> Result<Self> {
        let [half, whole] =
            [Size { width: size.width, ..self.size() }, size].map(|size| size.transposed_if(self.is_sideways()));
        let mut image = DynamicImage::from(self.resampled(half, filter)?.resampled(whole, filter)?.pixels);
        image.apply_orientation(self.orientation);
        Ok(Self { pixels: image.into_rgb8(), orientation: Orientation::NoTransforms })
    }
}

/// What is transparent shows white, as in `transformers`.
fn on_white(pixel: &[u8]) -> [u8; 3] {
    match *pixel {
        [red, green, blue, alpha] if alpha < 255 => {
            [red, green, blue].map(|level| 255 - ((u16::from(255 - level) * u16::from(alpha) + 127) / 255) as u8)
        }
        [red, green, blue, ..] => [red, green, blue],
        _ => [pixel[0]; 3],
    }
}
