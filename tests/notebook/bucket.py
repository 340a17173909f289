"""Trains from moto's S3. test_urls.py runs this in a network namespace that has only loopback."""

import logging
import os
import socket
from pathlib import Path

import pytest
from support.visits import clicks, weights

import paddle_lite as pl


def main():
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    assert os.environ["AWS_EC2_METADATA_DISABLED"] == "true"
    import s3fs
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    ThreadedMotoServer("127.0.0.1", 5555, verbose=False).start()
    bucket = s3fs.S3FileSystem()
    bucket.mkdir("data")
    for path in [*Path().glob("*.gz"), *Path("logs").rglob("*.parquet")]:
        bucket.pipe(f"data/{path}", path.read_bytes())

    for number, local in enumerate(("*.csv.gz", "logs")):
        url = f"s3://{'key:s3cr3t/+x@' * (1 - number)}data/{local}"
        result = pl.train(clicks, train_data=url, save_dir="out")
        assert weights(result) == weights(pl.train(clicks, train_data=local)) and result.train.samples == 3000
        assert not any(b"s3cr3t" in x.read_bytes() for x in Path("out").rglob("*") if x.is_file())

    with pytest.raises(pl.PaddleLiteError, match=r"cannot read s3://\*\*\*@data/none.csv") as raised:
        pl.train(clicks, train_data="s3://key:s3cr3t@data/none.csv")
    assert "s3cr3t" not in str(raised.value)

    whole = s3fs.S3FileSystem._cat_file

    async def cut_short(*arguments, **keywords):
        return (await whole(*arguments, **keywords))[:500]

    s3fs.S3FileSystem._cat_file = cut_short
    s3fs.S3FileSystem.clear_instance_cache()
    for name in ("0.csv.gz", "logs"):
        with pytest.raises(pl.PaddleLiteError, match="was cut short"):
            pl.train(clicks, train_data=f"s3://data/{name}")


if __name__ == "__main__":
    main()
