name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - { arch: amd64, runner: ubuntu-24.04 }
          - { arch: arm64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # The archive and the image hold the same binary, linked against Debian 12's glibc.
      - name: Build
        run: |
          docker build --file docker/Dockerfile --target binary --output klamm .
          docker build --file docker/Dockerfile --build-context binary=klamm --tag "klamm:$ARCH" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
      - name: Test
        run: |
          test "$(klamm/klamm --version)" = "klamm ${GITHUB_REF_NAME#v}"
          docker/smoke-test "klamm:$ARCH"
      - name: Pack
        run: |
          cp -r LICENSE README.md config klamm/
          tar -czf "klamm-$GITHUB_REF_NAME-linux-$ARCH.tar.gz" klamm
          docker save --output "image-$ARCH.tar" "klamm:$ARCH"
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: |
            klamm-*.tar.gz
            image-*.tar

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Push the image
        run: |
          image=ghcr.io/${GITHUB_REPOSITORY,,}
          version=${GITHUB_REF_NAME#v}
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          for arch in amd64 arm64; do
            docker load --input "image-$arch.tar"
            docker tag "klamm:$arch" "$image:$version-$arch"
            docker push "$image:$version-$arch"
          done
          docker buildx imagetools create --tag "$image:$version" --tag "$image:latest" "$image:$version"-{amd64,arm64}
      - name: Publish the binaries
        run: |
          sha256sum klamm-*.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes klamm-*.tar.gz SHA256SUMS
