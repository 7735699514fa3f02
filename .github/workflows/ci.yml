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

jobs:
  check:
    if: github.event_name != 'schedule'
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup update stable
      # The agent's tests run it as PID 1, in a user namespace.
      - run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run

  advisories:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: EmbarkStudios/cargo-deny-action@v2
        with:
          command: check advisories

  release:
    if: github.ref_type == 'tag'
    needs: check
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - run: rustup update stable && rustup target add aarch64-unknown-linux-gnu
      - run: deploy/release x86_64 arm64
      # An artifact's own zip drops the run bit, and a tar keeps it.
      - run: tar -czf headroom-dist.tar.gz dist
      - uses: actions/upload-artifact@v4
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
      - uses: actions/checkout@v4
      - run: rustup update --no-self-update stable
      - run: cargo run --release --locked --no-default-features --features cli -- simulate
      - run: tar -czf headroom-${{ runner.os }}-${{ runner.arch }}.tar.gz -C target/release headroom${{ runner.os == 'Windows' && '.exe' || '' }}
      - uses: actions/upload-artifact@v4
        with:
          name: headroom-${{ runner.os }}-${{ runner.arch }}
          path: headroom-*.tar.gz

  publish:
    needs: [advisories, release, command-line]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v4
      - uses: actions/download-artifact@v4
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
