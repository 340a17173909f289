"""CSV, Parquet and Arrow data, read as the config's columns say."""
