name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yml

  publish:
    needs: ci
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
    env:
      REGISTRY: ghcr.io
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"

      - name: Name the image
        run: echo "IMAGE=$REGISTRY/${GITHUB_REPOSITORY,,}" >> "$GITHUB_ENV"

      - name: Build the files
        run: make release IMAGE="$IMAGE" TAG="$GITHUB_REF_NAME"

      - name: Build the image for both architectures
        run: |
          sudo apt-get update && sudo apt-get install --yes buildah qemu-user-static
          version=${GITHUB_REF_NAME#v}
          buildah build --platform linux/amd64,linux/arm64 --manifest release \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" \
            --label "org.opencontainers.image.version=$version" .

      # The image goes first, so that no published chart names one that is missing.
      - name: Publish
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          buildah login --username "$GITHUB_ACTOR" --password-stdin "$REGISTRY" <<< "$GH_TOKEN"
          buildah manifest push --all release "docker://$IMAGE:${GITHUB_REF_NAME#v}"
          gh release create "$GITHUB_REF_NAME" --verify-tag --title "berth ${GITHUB_REF_NAME#v}" \
            --notes-file dist/NOTES.md dist/*
