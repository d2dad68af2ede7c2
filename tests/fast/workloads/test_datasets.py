"""MNIST's and CIFAR-10's files, however they were saved."""

import os
import pickle
import shutil

import numpy as np
import pytest
from datasets_on_disk import seeded, write_batches, write_idx

from jitlap.worker.errors import Failed
from jitlap.workloads import datasets

DIGITS, PHOTOS = seeded((28, 28)), seeded((3, 32, 32))


def assert_holds(dataset, splits):
    for split, (images, labels) in zip((dataset.train, dataset.test), splits, strict=True):
        np.testing.assert_array_equal(split.images.reshape(images.shape), images)
        np.testing.assert_array_equal(split.labels, labels)


@pytest.mark.parametrize(
    ("name", "is_packed"),
    [
        ("{}-{}-idx{}-ubyte", False),
        ("{}-{}-idx{}-ubyte.gz", True),
        ("{}-{}-idx{}-ubyte.gz", False),  # unpacked by a browser
        ("{}-{}.idx{}-ubyte", False),  # unpacked under the name inside the .gz file
    ],
)
def test_idx_files_are_found_below_the_folder_or_beside_one_of_them(tmp_path, name, is_packed):
    write_idx(raw := tmp_path / "MNIST" / "raw", DIGITS, name, is_packed)
    for place in (tmp_path, raw, next(raw.iterdir())):
        assert_holds(datasets.mnist(str(place)), DIGITS)


def test_the_archive_of_keras_is_read(tmp_path):
    (x_train, y_train), (x_test, y_test) = DIGITS
    np.savez_compressed(tmp_path / "mnist.npz", x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test)
    for place in (tmp_path, tmp_path / "mnist.npz"):
        assert_holds(datasets.mnist(str(place)), DIGITS)


@pytest.mark.parametrize("protocol", [None, 2, 4, 5])
def test_cifar_is_read_from_a_folder_or_an_archive(tmp_path, protocol):
    write_batches(tmp_path / "unpacked" / "cifar-10-batches", PHOTOS, protocol)
    archive = shutil.make_archive(tmp_path / "packed" / "cifar-10", "gztar", tmp_path / "unpacked")
    for place in (tmp_path / "unpacked", archive, tmp_path / "packed"):
        assert_holds(datasets.cifar(str(place)), PHOTOS)


def test_a_pickle_that_names_a_function_is_refused_and_not_run(tmp_path):
    class Maker:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    write_batches(tmp_path, PHOTOS, 2)
    (tmp_path / "test_batch").write_bytes(pickle.dumps({b"data": Maker()}))
    with pytest.raises(Failed, match=r"test_batch: it asks to run posix\.mkdir"):
        datasets.cifar(str(tmp_path))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda content: content[:-1], "promises 15,680 bytes, and it has fewer"),
        (lambda content: content + b"\0", "it has more"),
        (lambda content: b"<html>Forbidden</html>", "not an idx file"),
        (lambda content: b"", "not an idx file"),
        (lambda content: content[:4] + b"\xff" * 12, "limit of 1 GiB"),
        (lambda content: b"\x1f\x8b" + content, "cannot read"),
    ],
)
def test_a_damaged_idx_file_is_named(tmp_path, damage, words):
    write_idx(tmp_path, DIGITS)
    (file := tmp_path / "train-images-idx3-ubyte").write_bytes(damage(file.read_bytes()))
    with pytest.raises(Failed, match=words) as caught:
        datasets.mnist(str(tmp_path))
    assert str(file) in str(caught.value)


@pytest.mark.parametrize(("protocol", "name"), [(None, "test_batch.bin"), (2, "test_batch")])
def test_a_batch_that_was_cut_short_is_named(tmp_path, protocol, name):
    write_batches(tmp_path, PHOTOS, protocol)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-100])
    with pytest.raises(Failed, match=f"cannot read .*{name}"):
        datasets.cifar(str(tmp_path))


def test_what_is_missing_or_in_doubt_is_named(tmp_path):
    with pytest.raises(Failed, match=r"there is no .*nowhere"):
        datasets.mnist(str(tmp_path / "nowhere"))
    for name in ("digits", "clothes"):
        write_idx(tmp_path / name, DIGITS)
    with pytest.raises(Failed, match=r"in both .*clothes and .*digits"):
        datasets.mnist(str(tmp_path))
    with pytest.raises(Failed, match="has no data_batch_1"):
        datasets.cifar(str(tmp_path))
    (tmp_path / "digits" / "t10k-labels-idx1-ubyte").unlink()
    with pytest.raises(Failed, match="has no t10k-labels-idx1-ubyte"):
        datasets.mnist(str(tmp_path / "digits"))


def test_labels_must_fit_the_images(tmp_path):
    (images, labels), test = DIGITS
    for wrong, words in ((labels[1:], "20 images and 19 labels"), (labels + 10, "from 0 to 9")):
        write_idx(tmp_path, [(images, wrong), test])
        with pytest.raises(Failed, match=words):
            datasets.mnist(str(tmp_path))
