package observer

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"time"

	"github.com/dewar/dewar/internal/index"
)

// The pages are drawn in the browser from the JSON API. html/template would
// make the linker keep every exported method, which adds megabytes to a binary
// that every executor is too.
//
//go:embed web/*.html web/*.css web/*.js web/*.svg web/vendor
var web embed.FS

// page serves the one HTML file, with the status that check's error calls for.
// The page asks the API, and so learns the reason.
func page(check answer) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		shell, err := web.ReadFile("web/page.html")
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		if check != nil {
			if _, err := check(r); err != nil {
				w.WriteHeader(statusOf(err))
			}
		}
		_, _ = w.Write(shell) // the client has gone
	}
}

func checkListRoute(r *http.Request) (any, error) {
	_, _, _, err := listRoute(r)
	return nil, err
}

func checkName(locate locator) taskAnswer {
	return func(t *index.Task, r *http.Request) (any, error) { return locate(t, r) }
}

func checkPath(t *index.Task, r *http.Request) (any, error) {
	name, err := workFile(t, r)
	if err != nil {
		return nil, err
	}
	return statIn(t, name)
}

func asset(w http.ResponseWriter, r *http.Request) {
	name := r.PathValue("name")
	content, err := web.ReadFile("web/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	// The machine's own table of types may be missing, or wrong about scripts.
	kind := "text/plain; charset=utf-8"
	switch path.Ext(name) {
	case ".js":
		kind = "text/javascript; charset=utf-8"
	case ".css":
		kind = "text/css; charset=utf-8"
	case ".svg":
		kind = "image/svg+xml"
	}
	w.Header().Set("Content-Type", kind)
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("ETag", fmt.Sprintf(`"%.8x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
}
