name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup update stable
      - run: .ci/run

  release:
    if: github.ref_type == 'tag'
    needs: check
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable && rustup target add aarch64-unknown-linux-gnu
      - run: deploy/release x86_64 arm64
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist

  command-line:
    if: github.ref_type == 'tag'
    needs: check
    strategy:
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    env:
      # So that Windows needs no assembler for the TLS library.
      AWS_LC_SYS_PREBUILT_NASM: 1
    steps:
      - uses: actions/checkout@v4
      - run: rustup update --no-self-update stable
      - run: cargo run --release --locked --no-default-features --features cli -- simulate
      - uses: actions/upload-artifact@v4
        with:
          name: headroom-${{ runner.os }}-${{ runner.arch }}
          path: |
            target/release/headroom
            target/release/headroom.exe
