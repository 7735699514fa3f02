name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  # New advisories come without any commit.
  schedule:
    - cron: "17 5 * * 1"

permissions:
  contents: read

env:
  # Pinned, so that a new release's lints cannot fail a commit that passed.
  RUSTUP_TOOLCHAIN: 1.95.0

jobs:
  check:
    if: github.event_name != 'schedule'
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-node@v6
        with:
          node-version: 22
      - uses: mamba-org/setup-micromamba@v3
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --no-self-update --profile minimal --component clippy,rustfmt
      # The agent's tests run it as PID 1, in a user namespace.
      - run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  advisories:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - uses: EmbarkStudios/cargo-deny-action@v2
        with:
          rust-version: ${{ env.RUSTUP_TOOLCHAIN }}
          command: check advisories

  release:
    if: github.ref_type == 'tag'
    needs: check
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
      - uses: mamba-org/setup-micromamba@v3
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --no-self-update --profile minimal --target aarch64-unknown-linux-gnu
      - run: deploy/release x86_64 arm64
      # An artifact's own zip drops the run bit, and a tar keeps it.
      - run: tar -czf headroom-dist.tar.gz dist
      - uses: actions/upload-artifact@v7
        with:
          name: dist
          path: headroom-dist.tar.gz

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
      - uses: actions/checkout@v7
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --no-self-update --profile minimal
      - run: cargo run --release --locked --no-default-features --features cli -- simulate
      - run: tar -czf headroom-${{ runner.os }}-${{ runner.arch }}.tar.gz -C target/release headroom${{ runner.os == 'Windows' && '.exe' || '' }}
      - uses: actions/upload-artifact@v7
        with:
          name: headroom-${{ runner.os }}-${{ runner.arch }}
          path: headroom-*.tar.gz

  publish:
    needs: [advisories, release, command-line]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v7
      - uses: actions/download-artifact@v8
        with:
          path: assets
          merge-multiple: true
      - run: sha256sum -- *.tar.gz >SHA256SUMS
        working-directory: assets
      - name: Take the notes from the changelog, which must have this version
        run: |
          awk -v heading="## ${GITHUB_REF_NAME#v}" '/^## / { inside = ($0 == heading); next } inside' CHANGELOG.md >notes.md
          test -s notes.md
      - run: gh release create "$GITHUB_REF_NAME" assets/* --verify-tag --notes-file notes.md
        env:
          GH_TOKEN: ${{ github.token }}
