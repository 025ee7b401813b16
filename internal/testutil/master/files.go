package master

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"

	api "github.com/mesos/mesos-go/api/v1/lib/agent"
)

// maxRead is the most that Mesos reads at once: 16 pages.
const maxRead = 64 << 10

// Files is an agent's files API, as in Mesos's FilesProcess. It splits a path of that
// API into a sandbox on this machine and a name in it.
type Files func(path string) (sandbox, name string, found bool)

// ServeCall answers READ_FILE.
func (f Files) ServeCall(w http.ResponseWriter, call *api.Call) {
	read := call.ReadFile
	if call.Type != api.Call_READ_FILE || read == nil {
		w.WriteHeader(http.StatusNotImplemented)
		return
	}
	length := uint64(maxRead)
	if read.Length != nil {
		length = *read.Length
	}
	if data, size, ok := f.read(w, read.Path, read.Offset, length); ok {
		Respond(w, &api.Response{Type: api.Response_READ_FILE, ReadFile: &api.Response_ReadFile{Size_: size, Data: data}})
	}
}

// ServeRead answers /files/read.
func (f Files) ServeRead(w http.ResponseWriter, r *http.Request) {
	offset, offsetErr := strconv.ParseUint(r.FormValue("offset"), 10, 63)
	wantsSize := r.FormValue("offset") == "-1"
	if wantsSize {
		offsetErr = nil
	}
	length, lengthErr := strconv.ParseUint(r.FormValue("length"), 10, 63)
	if err := errors.Join(offsetErr, lengthErr); err != nil {
		http.Error(w, "Failed to parse offset or length: "+err.Error(), http.StatusBadRequest)
		return
	}
	data, size, ok := f.read(w, r.FormValue("path"), offset, length)
	if !ok {
		return
	}
	if wantsSize {
		data, offset = nil, size
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, `{"data":"%s","offset":%d}`, escape(data), offset)
}

// ServeBrowse answers /files/browse, which describes a link as its target.
func (f Files) ServeBrowse(w http.ResponseWriter, r *http.Request) {
	path := r.FormValue("path")
	dir, ok := f.open(w, path)
	if !ok {
		return
	}
	defer dir.Close()
	entries, _ := os.ReadDir(dir.Name()) // Mesos lists a file as an empty directory
	var listing []string
	for _, entry := range entries {
		if info, err := os.Stat(dir.Name() + "/" + entry.Name()); err == nil {
			listing = append(listing, fmt.Sprintf(`{"gid":"root","mode":"%v","mtime":%d.0,"nlink":1,"path":"%s","size":%d,"uid":"root"}`,
				info.Mode(), info.ModTime().Unix(), escape([]byte(path+"/"+entry.Name())), info.Size()))
		}
	}
	w.Header().Set("Content-Type", "application/json")
	fmt.Fprintf(w, "[%s]", strings.Join(listing, ","))
}

// escape puts bytes in a JSON string, whether or not they are text.
func escape(data []byte) (text []byte) {
	for _, b := range data {
		if b < ' ' || b == '"' || b == '\\' {
			text = fmt.Appendf(text, `\u%04X`, b)
		} else {
			text = append(text, b)
		}
	}
	return text
}

// open has answered if it fails.
func (f Files) open(w http.ResponseWriter, path string) (file *os.File, ok bool) {
	err := fs.ErrNotExist
	sandbox, name, found := f(path)
	if found {
		file, err = os.OpenInRoot(sandbox, name)
	}
	switch {
	case name == "." && errors.Is(err, fs.ErrNotExist):
		http.Error(w, fmt.Sprintf("Failed to open file at '%s': No such file or directory.", sandbox), http.StatusInternalServerError)
	case errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR):
		w.WriteHeader(http.StatusNotFound)
	case err != nil:
		http.Error(w, fmt.Sprintf("'%s' is inaccessible.", path), http.StatusBadRequest)
	}
	return file, err == nil
}

// read has answered if it fails.
func (f Files) read(w http.ResponseWriter, path string, offset, length uint64) (data []byte, size uint64, ok bool) {
	file, ok := f.open(w, path)
	if !ok {
		return nil, 0, false
	}
	defer file.Close()
	info, err := file.Stat()
	if err == nil && info.IsDir() {
		http.Error(w, "Cannot read a directory.", http.StatusBadRequest)
		return nil, 0, false
	}
	if err == nil {
		size = uint64(info.Size())
		data, err = io.ReadAll(io.NewSectionReader(file, int64(min(offset, size)), int64(min(length, maxRead))))
	}
	if err != nil {
		http.Error(w, "Failed to read the file: "+err.Error(), http.StatusInternalServerError)
	}
	return data, size, err == nil
}
