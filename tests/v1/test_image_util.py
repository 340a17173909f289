import io

import numpy as np
import pytest

from paddle_lite.data.providers import image_util
from paddle_lite.errors import DataError

IMAGE = np.arange(3 * 4 * 5).reshape(3, 4, 5)


def test_a_test_takes_the_centre_and_subtracts_the_mean():
    features = image_util.preprocess_img(IMAGE, np.ones((3, 2, 2)), 2, is_train=False)
    assert features.dtype == np.float32
    assert features.tolist() == (IMAGE[:, 1:3, 1:3] - 1).ravel().tolist()


def test_training_takes_every_crop_and_its_mirror_image():
    np.random.seed(0)
    found = {image_util.crop_img(IMAGE[0], 4, color=False, test=False).tobytes() for _ in range(50)}
    crops = [IMAGE[0, :, left : left + 4].astype(np.float32) for left in (0, 1)]
    assert found == {crop[:, ::way].tobytes() for crop in crops for way in (1, -1)}


def test_a_small_image_is_centred_on_zeros():
    assert image_util.crop_img(np.ones((1, 2)), 3, color=False).tolist() == [[0, 0, 0], [1, 1, 0], [0, 0, 0]]
    with pytest.raises(DataError, match="does not go with color=True"):
        image_util.crop_img(np.ones((1, 2)), 3)


def test_oversampling_and_transforming():
    pixels = IMAGE.transpose(1, 2, 0)
    crops = image_util.oversample([pixels], (2, 3))
    assert crops[:, 0, 0, 0].tolist() == [0, 2, 10, 12, 6, 2, 4, 12, 14, 8]
    transformer = image_util.ImageTransformer((2, 0, 1), (2, 1, 0), np.array([40, 20, 0]))
    assert transformer.transformer(pixels).tolist() == [IMAGE[0].tolist()] * 3


def test_files():
    pillow, encoded = pytest.importorskip("PIL.Image"), io.BytesIO()
    pillow.new("RGB", (12, 8), (200, 100, 0)).save(encoded, "JPEG")
    pixels = image_util.decode_jpeg(encoded.getvalue())
    np.testing.assert_allclose(pixels, np.tile([[[200]], [[100]], [[0]]], (1, 8, 12)), atol=3)
    assert image_util.resize_image(image_util.load_image(encoded), 4).size == (6, 4)
