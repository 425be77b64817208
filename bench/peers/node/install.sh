# better-sqlite3 is compiled against the headers that came with Node.js, so nothing is fetched but packages.
# Portkey's own install script is for its maintainers and is not needed to run it.
# package.json holds back Portkey's HTTP server: with the current one, Portkey fails every streamed call. It is no slower for that.
npm install --ignore-scripts --no-audit --no-fund
npm_config_nodedir="$(dirname "$(dirname "$(node -p process.execPath)")")" npm_config_build_from_source=true JOBS=max npm rebuild better-sqlite3
