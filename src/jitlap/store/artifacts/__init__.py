"""The artifact store: files kept by content, in a folder or a bucket.

- `jitlap.json`: the `format`, 1. A newer store is refused.
- `blobs/AB/DIGEST.zst`: each distinct file once, named by the SHA-256 of its content, compressed with zstd.
- `runs/ID.json`, `references/NAME/COMMIT/RUN.json`, `bundles/NAME/PART.json`, `packs/NAME.json`: a manifest: its
  `time`, its `files` with each one's `digest` and `size`, and the folders of manifests that it `needs`.
- `pushes/`, `sweeps/`: work in progress.
"""
