// Package static owns the styles, scripts and fonts of the pages, and serves them from the binary.
//
// One digest of all the files is the first segment of every URL. Modules can therefore import each
// other by relative path, and a browser may keep any of them for good.
package static

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Prefix is the path under which Handler expects to be mounted, unstripped.
const Prefix = "/static/"

// Stylesheet names the one stylesheet: the libraries' CSS, then css/, then css/pages/.
const Stylesheet = "app.css"

//go:embed css js lib favicon.svg
var embedded embed.FS

// mediaTypes is fixed here because the system's table, on Windows above all, may call a module plain text.
var mediaTypes = map[string]string{
	".css":   "text/css; charset=utf-8",
	".js":    "text/javascript; charset=utf-8",
	".svg":   "image/svg+xml",
	".woff2": "font/woff2",
}

type asset struct {
	plain   []byte
	gzipped func() []byte
}

type bundle struct {
	digest string
	assets map[string]asset
}

var load = sync.OnceValue(func() bundle {
	files := map[string][]byte{}
	for _, pattern := range []string{"*.svg", "js/*.js", "js/pages/*.js", "lib/*/*", "css/*.css", "css/pages/*.css"} {
		names, _ := fs.Glob(embedded, pattern) // fails only on a malformed pattern
		for _, name := range names {
			body, _ := embedded.ReadFile(name) // Glob has just found it
			if path.Ext(name) == ".css" {
				name = Stylesheet
			}
			files[name] = append(files[name], body...)
		}
	}
	sum := sha256.New()
	assets := map[string]asset{}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		body := files[name]
		_, _ = fmt.Fprintf(sum, "%s %d %s", name, len(body), body)
		assets[name] = asset{plain: body, gzipped: sync.OnceValue(func() []byte { return compress(body) })}
	}
	return bundle{digest: hex.EncodeToString(sum.Sum(nil)[:6]), assets: assets}
})

func compress(body []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(body) // a bytes.Buffer takes every write
	_ = w.Close()
	return out.Bytes()
}

// URL is the address of a file, named by its path in this folder.
func URL(name string) string { return Prefix + load().digest + "/" + name }

// Handler serves the files. They hold no data, so it needs no sign-in.
func Handler() http.Handler { return http.HandlerFunc(serve) }

func serve(w http.ResponseWriter, r *http.Request) {
	digest, name, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, Prefix), "/")
	file, found := load().assets[name]
	if !found {
		http.NotFound(w, r)
		return
	}
	header := w.Header()
	if digest == load().digest {
		header.Set("Cache-Control", "public, max-age=31536000, immutable")
	} else {
		// A page from another release, as in a rolling upgrade: answer, but never cache under its digest.
		header.Set("Cache-Control", "no-store")
	}
	mediaType, known := mediaTypes[path.Ext(name)]
	if !known {
		mediaType = "text/plain; charset=utf-8" // licences
	}
	header.Set("Content-Type", mediaType)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Add("Vary", "Accept-Encoding")
	body := file.plain
	if path.Ext(name) != ".woff2" && strings.Contains(r.Header.Get("Accept-Encoding"), "gzip") {
		header.Set("Content-Encoding", "gzip")
		body = file.gzipped()
	}
	header.Set("Content-Length", strconv.Itoa(len(body)))
	_, _ = w.Write(body) // the browser has gone
}
