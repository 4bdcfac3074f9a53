#!/usr/bin/env bash
# Unpack the packages of packages.txt into a folder. None is installed or run. Needs pip, curl, npm, apt-get and dpkg-deb.
set -euo pipefail
list=$(cd "$(dirname "$0")" && pwd)/packages.txt
pypi=$(python3 -m pip download --help | grep -om1 'https\?://[^ )]*simple/\?') # the index that pip is set to use
mkdir -p "${1:?name the folder to fill}" && cd "$1"

grep -v '^#' "$list" | while read -r registry name version; do
  folder=$registry-$(echo "${name#@}" | tr / -)
  [ -d "$folder" ] && continue
  draft=$(mktemp -d)
  mkdir "$draft/files"
  case $registry in
    pypi) # `pip download` would run the package's build
      index=${pypi%/}/$(echo "$name" | tr _ -)/
      link=$(curl -fsSL "$index" | grep -io "href=\"[^\"]*$name-$version.tar.gz" | cut -c7-)
      curl -fsSL "$(python3 -c 'import sys, urllib.parse as p; print(p.urljoin(*sys.argv[1:]))' "$index" "$link")" | tar -xzC "$draft/files" ;;
    npm) tar -xzC "$draft/files" -f "$draft/$(cd "$draft" && npm pack --silent "$name@$version")" ;;
    debian) (cd "$draft" && apt-get download -qq "$name=$version" && dpkg-deb -x ./*.deb files) ;;
  esac
  mv "$draft/files" "$folder" && rm -r "$draft"
done
