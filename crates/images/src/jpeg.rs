//! What the `image` crate does not do for a JPEG: noticing that it is cut short, and decoding it in strips.

use crate::picture::{DAMAGED, Original, Picture, Size};
use fast_image_resize::FilterType;
use weft_core::error::{Result, bail, error};
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::DecoderOptions;
use zune_jpeg::{JpegDecoder, RawImcuRowStatus};

/// The side of a JPEG's blocks.
const STRIP_ROWS: usize = 8;

/// Whether a JPEG has its last marker. The decoder would fill what is missing with grey, and its strict mode refuses files
/// that some cameras write.
pub fn has_end(jpeg: &[u8]) -> bool {
    // The segments before the first scan are skipped, since a thumbnail among them has an end of its own.
    let mut rest = &jpeg[2..];
    while let [0xff, 0xc0..=0xcf | 0xdb..=0xfe, high, low, ..] = *rest {
        rest = rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default();
    }
    rest.windows(2).rev().any(|marker| marker == [0xff, 0xd9])
}

/// A progressive JPEG without chroma subsampling, as image editors save it. The decoder holds all its coefficients, which
/// take twice as much as its pixels. So the pixels are not kept too: each strip of them is narrowed as it comes.
pub struct ProgressiveJpeg<'a> {
    file: &'a [u8],
    size: Size,
}

impl<'a> ProgressiveJpeg<'a> {
    /// Gives nothing for any other kind of file.
    pub fn new(file: &'a [u8], size: Size) -> Option<Self> {
        let mut decoder = decoder(file)?;
        let planes = decoder.raw_output().layout()?;
        let is_one = decoder.buffers_all_coefficients()?
            && decoder.input_colorspace()? == ColorSpace::YCbCr
            && planes[..3].iter().all(|plane| plane.horizontal_sampling_factor * plane.vertical_sampling_factor == 1);
        is_one.then_some(Self { file, size })
    }

    fn narrowed(&self, width: u32, filter: FilterType) -> Result<Picture> {
        let (mut narrowed, stride) = (Picture::blank(width, self.size.height)?, self.size.width as usize);
        let mut decoder = decoder(self.file).expect("its headers have been read before");
        // The decoder's scanlines of RGB would cost a second copy of the coefficients.
        let mut raw = decoder.raw_output();
        raw.set_input_complete();
        let mut planes = [(); 3].map(|()| vec![0; STRIP_ROWS * stride]);
        for top in (0..self.size.height as usize).step_by(STRIP_ROWS) {
            let status = raw.decode_next_imcu_row(&mut planes.each_mut().map(Vec::as_mut_slice), &[stride; 3]);
            let status = status.map_err(|cause| error!(InvalidArgument, "{DAMAGED}: {cause}"))?;
            let RawImcuRowStatus::RowReady { rows_written: [rows, ..] } = status else {
                bail!(InvalidArgument, "{DAMAGED}: the JPEG ends at row {top}")
            };
            let pixels = Vec::from_iter((0..rows * stride).map(|at| to_rgb(planes.each_ref().map(|plane| plane[at]))));
            let strip = Picture::from_bytes(Size { height: rows as u32, ..self.size }, pixels.into_flattened());
            let strip = strip.resampled(Size { width, ..strip.size() }, filter)?;
            narrowed.set_pixels(top * width as usize, strip.bytes(), 3);
        }
        Ok(narrowed)
    }
}

impl Original for ProgressiveJpeg<'_> {
    fn size(&self) -> Size {
        self.size
    }

    fn resized(&self, size: Size, filter: FilterType) -> Result<Picture> {
        self.narrowed(size.width, filter)?.resampled(size, filter)
    }
}

fn decoder(jpeg: &[u8]) -> Option<JpegDecoder<ZCursor<&[u8]>>> {
    let options = DecoderOptions::default().set_strict_mode(false).set_max_width(usize::MAX).set_max_height(usize::MAX);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(jpeg), options);
    decoder.decode_headers().ok().map(|()| decoder)
}

/// JFIF's formula, with its factors in 65,536ths as Pillow's decoder has them.
fn to_rgb([luma, blue, red]: [u8; 3]) -> [u8; 3] {
    let [blue, red] = [blue, red].map(|chroma| i32::from(chroma) - 128);
    [91_881 * red, -22_554 * blue - 46_802 * red, 116_130 * blue]
        .map(|offset| (i32::from(luma) + ((offset + 32_768) >> 16)).clamp(0, 255) as u8)
}
