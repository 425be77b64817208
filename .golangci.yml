version: "2"
run:
  allow-parallel-runners: true
linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - usestdlibvars
  settings:
    depguard:
      rules:
        libraries:
          list-mode: lax
          deny:
            - {pkg: unsafe, desc: copy the bytes instead}
            - {pkg: github.com/goccy/go-json, desc: CONTRIBUTING.md says which JSON library is for what}
            - {pkg: github.com/tidwall/sjson, desc: write JSON text with internal/format/rawjson}
            - {pkg: github.com/tidwall/pretty, desc: use rawjson.Compact or json.Indent}
            - {pkg: github.com/goccy/go-yaml, desc: the one YAML library is go.yaml.in/yaml/v3}
            - {pkg: gopkg.in/yaml, desc: the one YAML library is go.yaml.in/yaml/v3}
    revive:
      rules:
        - name: blank-imports
        - name: context-keys-type
        - name: error-naming
        - name: error-return
        - name: indent-error-flow
        - name: package-comments
        - name: range
        - name: receiver-naming
        - name: superfluous-else
        - name: time-naming
        - name: unreachable-code
        - name: var-declaration
    staticcheck:
      # ST1005: errors here are sentences that people read. The QF checks are matters of taste.
      checks: [all, -ST1000, -ST1003, -ST1005, -ST1016, -ST1020, -ST1021, -ST1022, "-QF*"]
  exclusions:
    presets:
      - std-error-handling # Close, Flush, os.Remove and printing
formatters:
  enable:
    - gofmt
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
