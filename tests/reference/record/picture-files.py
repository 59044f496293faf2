"""Writes the samples in tests/samples/pictures, each with the pixels that Pillow reads from it. They show a seeded pattern."""

import io
import pathlib

import numpy
from PIL import Image, ImageOps

folder = pathlib.Path(__file__).parents[2] / "samples" / "pictures"
folder.mkdir(exist_ok=True)
rgba = Image.fromarray(numpy.random.default_rng(0).integers(0, 256, (3, 4, 4), "uint8")).resize((19, 13))
rgb = rgba.convert("RGB")


def save(name, picture, **options):
    picture.save(folder / name, **options)
    upright = ImageOps.exif_transpose(Image.open(folder / name))
    if upright.mode == "I;16":
        upright = Image.fromarray((numpy.array(upright) // 257).astype("uint8"))
    flat = Image.alpha_composite(Image.new("RGBA", upright.size, "white"), upright.convert("RGBA"))
    flat.convert("RGB").save(folder / f"{name}.pillow.png")


def turned(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return exif


save("photo.jpg", rgb)
save("progressive.jpg", rgb, progressive=True, subsampling=0)
save("progressive-tall.jpg", rgb.resize((21, 75)), progressive=True, subsampling=0)
save("progressive-subsampled.jpg", rgb, progressive=True)
save("grey.jpg", rgb.convert("L"))
save("cmyk.jpg", rgb.convert("CMYK"))
# A camera puts a whole small JPEG into a segment of the header.
thumbnail = io.BytesIO()
rgb.resize((4, 3)).save(thumbnail, "jpeg")
save("thumbnail.jpg", rgb, comment=thumbnail.getvalue(), quality=95)
for orientation in range(2, 9):
    save(f"orientation-{orientation}.jpg", rgb, exif=turned(orientation))
save("turned.png", rgb, exif=turned(6))
save("turned.webp", rgb, exif=turned(8))
save("rgba.png", rgba)
save("palette.png", rgba.quantize(16))
save("grey.png", rgb.convert("L"))
save("grey-alpha.png", rgba.convert("LA"))
save("one-bit.png", rgb.convert("1"))
save("sixteen-bits.png", Image.fromarray(numpy.array(rgb.convert("L")).astype("uint16") * 257))
save("lossy.webp", rgb, quality=95)
save("lossless.webp", rgba, lossless=True)
save("animated.gif", rgb, save_all=True, append_images=[ImageOps.invert(rgb)])
save("plain.bmp", rgb)
