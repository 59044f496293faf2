# Tests and publishes the package when a version tag is pushed. docs/contributing.md says how to set it up.
name: Package

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-node@v6
        with:
          node-version: 20
      - name: Check that the tag names the package's version
        run: test "$GITHUB_REF_NAME" = "v$(node -p 'require("./package.json").version')"
      - run: ./build.sh test
      - run: sudo apt-get update && sudo apt-get install --yes --no-install-recommends nginx qemu-user libstdc++6-arm64-cross
      - run: ./build.sh test-slow
      - name: Name the repository, which npm compares with the package's provenance
        run: npm pkg set repository.type=git "repository.url=git+$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git"
      - run: npm pack
      - uses: actions/upload-artifact@v6
        with:
          name: tarball
          path: weft-llm-*.tgz
          if-no-files-found: error

  # A job of its own, so that no dependency's code runs with the right to publish.
  publish:
    needs: build
    runs-on: ubuntu-latest
    permissions:
      id-token: write
    steps:
      # Trusted publishing needs npm 11.5.1 or later, which comes with this version.
      - uses: actions/setup-node@v6
        with:
          node-version: 24
      - uses: actions/download-artifact@v7
        with:
          name: tarball
      - run: npm publish ./weft-llm-*.tgz
