# better-sqlite3 is compiled against the headers that came with Node.js, so nothing is fetched but packages.
# Portkey's own install script is for its maintainers and is not needed to run it.
npm install --ignore-scripts --no-audit --no-fund
npm_config_nodedir="$(dirname "$(dirname "$(node -p process.execPath)")")" npm_config_build_from_source=true JOBS=max npm rebuild better-sqlite3
