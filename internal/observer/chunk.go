package observer

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"math"
	"net/http"
	"os"
	"strconv"
	"syscall"
	"unicode/utf8"

	"github.com/dewar/dewar/internal/records/index"
)

const (
	defaultChunkBytes = 64 << 10
	maxChunkBytes     = 1 << 20
	// maxBackups is how far back a rotated file is looked for.
	maxBackups = 100
)

// chunk is part of a file. To follow one, ask again with File, and End as the offset.
type chunk struct {
	File   string `json:"file"`
	Offset int64  `json:"offset"`
	End    int64  `json:"end"`
	Size   int64  `json:"size"`
	Data   string `json:"data"`
	// Older is the File that rotation set aside just before this one. It is
	// looked for only by reading back as far as offset 0.
	Older string `json:"older,omitempty"`
	// More is set if there is more to read at once.
	More bool `json:"more,omitempty"`
	// Skipped is set if the place asked for is gone, so that output may be missing.
	Skipped bool `json:"skipped,omitempty"`
}

// chunkOf reads forward from `offset`, or else back from `before` or the end.
func chunkOf(locate locator) taskAnswer {
	return func(t *index.Task, r *http.Request) (any, error) {
		name, nameErr := locate(t, r)
		offset, offsetErr := number(r, "offset", -1)
		before, beforeErr := number(r, "before", math.MaxInt64)
		length, lengthErr := number(r, "length", defaultChunkBytes)
		if err := errors.Join(nameErr, offsetErr, beforeErr, lengthErr); err != nil {
			return nil, err
		}
		length = max(utf8.UTFMax, min(length, maxChunkBytes))

		at, err := seek(t, name, r.URL.Query().Get("file"), offset)
		if err != nil {
			return nil, err
		}
		defer at.file.Close()
		backward, size := offset < 0, at.info.Size()
		if backward {
			before = min(before, size)
			at.offset = max(0, before-length)
			length = before - at.offset
		}
		data, err := readAt(at.file, at.offset, min(length, size-at.offset))
		if err != nil {
			return nil, err
		}
		end := at.offset + int64(len(data))
		if backward && at.offset > 0 {
			data = fromLineStart(data)
		}
		c := chunk{File: identity(at.info), Offset: end - int64(len(data)), Size: size, Skipped: at.skipped}
		c.More = end < size || at.age > 0
		if backward && c.Offset == 0 {
			if older, err := statIn(t, aged(name, at.age+1)); err == nil && older.Mode().IsRegular() {
				c.Older = identity(older)
			}
		}
		// The rest of a character that is cut here comes with the next chunk.
		if end < size || t.Active() && at.age == 0 {
			data = toWholeRune(data)
		}
		c.Data, c.End = string(data), c.Offset+int64(len(data))
		return c, nil
	}
}

// place is where a reader goes on.
type place struct {
	file    *os.File
	info    fs.FileInfo
	offset  int64
	age     int // how often the file has been rotated
	skipped bool
}

// seek finds a reader's file, which rotation may have renamed to NAME.1 or
// beyond. At the end of such a file it moves on to the next newer.
func seek(t *index.Task, name, wanted string, offset int64) (place, error) {
	var newer place
	for age := 0; age <= maxBackups; age++ {
		file, info, err := openIn(t, aged(name, age))
		if err != nil && age == 0 {
			return place{}, err
		} else if err != nil {
			break
		}
		this := place{file: file, info: info, age: age}
		found := wanted == "" || identity(info) == wanted
		if found && age > 0 && offset >= info.Size() {
			file.Close()
			return newer, nil
		}
		if newer.file != nil {
			newer.file.Close()
		}
		if found {
			// A file that is shorter than the offset has been truncated.
			if this.skipped = offset > info.Size(); !this.skipped {
				this.offset = offset
			}
			return this, nil
		}
		newer = this
	}
	newer.skipped = true
	return newer, nil
}

func aged(name string, age int) string {
	if age == 0 {
		return name
	}
	return name + "." + strconv.Itoa(age)
}

func identity(info fs.FileInfo) string {
	return strconv.FormatUint(info.Sys().(*syscall.Stat_t).Ino, 10)
}

func readAt(file *os.File, offset, length int64) ([]byte, error) {
	data := make([]byte, max(0, length))
	n, err := file.ReadAt(data, offset)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return data[:n], err
}

// fromLineStart drops a partial first line, or in one long line a partial character.
func fromLineStart(data []byte) []byte {
	if i := bytes.IndexByte(data, '\n'); i >= 0 && i < len(data)-1 {
		return data[i+1:]
	}
	for i := 0; i < utf8.UTFMax-1 && len(data) > 0 && !utf8.RuneStart(data[0]); i++ {
		data = data[1:]
	}
	return data
}

func toWholeRune(data []byte) []byte {
	for i := len(data) - 1; i >= 0 && i > len(data)-utf8.UTFMax; i-- {
		if utf8.RuneStart(data[i]) {
			if !utf8.FullRune(data[i:]) {
				return data[:i]
			}
			break
		}
	}
	return data
}
