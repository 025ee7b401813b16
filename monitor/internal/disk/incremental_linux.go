package disk

import (
	"errors"
	"maps"
	"path"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"
)

const (
	// watchWeight is the size, in stats, from which a tree is watched. A walk
	// of a smaller one is cheap enough to repeat at every turn of the tripwire.
	watchWeight = 2500
	// watchRetry is how long a refusal of watches is taken to stand.
	watchRetry = 30 * time.Minute

	// A directory with manyEntries is too costly to list for each change, so it
	// remembers the sizes of a few hot files, and events are followed by name.
	manyEntries = 1000
	maxHotFiles = 256
	// noisyEvents is the share of an overflow that gets a directory the blame.
	noisyEvents = 2048
)

// errWorthWatching interrupts a walk, to be started again with watches.
var errWorthWatching = errors.New("the tree is large enough to watch")

// hotFile is a name whose part in its directory's total is known.
type hotFile struct {
	bytes   int64
	touched bool
}

func (t *tree) weight() int { return t.entries + dirWeight*len(t.dirs) }

// worthWatching takes the number of entries seen that are not yet in the totals.
func (t *tree) worthWatching(uncounted int) bool {
	return t.watcher == nil && t.mayWatch && t.weight()+uncounted >= t.watchAbove && time.Now().After(t.watchAfter)
}

func (t *tree) startWatching() {
	t.distrust()
	var err error
	if t.watcher, err = newWatcher(t.fd); err != nil {
		t.refused(err)
	}
}

func (t *tree) stopWatching() {
	if t.watcher == nil {
		return
	}
	t.watcher.close()
	t.watcher = nil
	for _, d := range t.dirs {
		d.watch, d.hot, d.noisy = 0, nil, false
	}
}

func (t *tree) refused(err error) {
	if t.watchAfter.IsZero() {
		t.log.Info("cannot watch the task's directory, so each disk sample walks it", zap.Error(err))
	}
	t.watchAfter = time.Now().Add(watchRetry)
	t.stopWatching()
}

// watch arms d's watch.
func (t *tree) watch(d *dir, fd int) {
	if t.watcher == nil {
		return
	}
	switch err := t.watcher.add(d, fd, d.hot != nil); {
	case errors.Is(err, unix.EACCES): // since it was opened
		t.unreadable = append(t.unreadable, d)
	case err != nil:
		t.refused(err)
	}
}

// followNames decides, as a listing of d ends, whether it has hot files.
func (t *tree) followNames(d *dir, fd int) {
	if t.watcher == nil {
		return
	}
	if follow := d.entries >= t.followAbove && !d.noisy; follow != (d.hot != nil) {
		d.hot = nil
		if follow {
			d.hot = map[string]hotFile{}
		}
		before := d.watch
		if t.watch(d, fd); d.watch != before { // the old watch fired during the listing
			t.missed = append(t.missed, d)
		}
	}
	if d.hot != nil {
		d.since = t.watcher.end()
	}
}

// readEvents marks what has changed since it was last called.
func (t *tree) readEvents() {
	var counts map[*dir]int
	complete := t.watcher.drain(func(d *dir, e event) {
		if d.hot == nil || len(e.name) == 0 || e.mask&unix.IN_ISDIR != 0 {
			t.mark(d, dirty)
			return
		}
		if counts == nil {
			counts = map[*dir]int{}
		}
		counts[d]++
		if e.mask&unix.IN_CREATE != 0 && e.position >= d.since && len(d.hot) < maxHotFiles {
			d.hot[string(e.name)] = d.hot[string(e.name)] // a new name has no part in the total yet
		}
		t.touch(d, e.name)
	})
	if !complete {
		t.distrust()
	}
	for d, count := range counts {
		d.noisy = d.noisy || !complete && count >= noisyEvents
		if len(d.hot) > maxHotFiles/2 {
			maps.DeleteFunc(d.hot, func(_ string, file hotFile) bool { return !file.touched })
		}
	}
}

// touch has one file measured again: by itself if it is hot, or else with its
// whole directory, after which it is hot if there is room.
func (t *tree) touch(d *dir, name []byte) {
	file, hot := d.hot[string(name)]
	if hot {
		t.mark(d, touched)
	} else {
		t.mark(d, dirty)
	}
	if !file.touched && (hot || d.hot != nil && len(d.hot) < maxHotFiles) {
		d.hot[string(name)] = hotFile{file.bytes, true}
	}
}

// touchPaths touches files, and returns the directory in which it placed each.
// Given the result of an earlier call, it repeats none of that call's work.
func (t *tree) touchPaths(paths []string, before []*dir) []*dir {
	if t.watcher == nil {
		return nil
	}
	holders := make([]*dir, len(paths))
	for i, file := range paths {
		d := t.find(path.Dir(file))
		if d != nil && d.read != t.pass && (before == nil || before[i] != d) {
			t.touch(d, []byte(path.Base(file)))
		}
		holders[i] = d
	}
	return holders
}

// readHotFiles measures the touched files of d. It leaves d dirty if one of
// them is no longer a plain file.
func (t *tree) readHotFiles(d *dir, fd int) error {
	t.listing++
	for name, file := range d.hot {
		if !file.touched {
			continue
		}
		if err := t.pace.step(1); err != nil {
			return err
		}
		var info inode
		entry := append([]byte(name), 0)[:len(name)]
		switch err := t.stat.entry(fd, entry, &info); {
		case vanished(err):
			info.bytes = 0
			delete(d.hot, name)
		case err != nil, info.isDir(), info.dev != t.dev, info.mountPoint, t.isLink(&info), t.isVolume(d, entry):
			d.state = dirty
			return nil
		default:
			t.observe(d, entry, &info)
			d.hot[name] = hotFile{bytes: info.bytes}
		}
		t.setTotals(d, d.own, d.files+info.bytes-file.bytes, d.entries)
	}
	if t.watcher == nil { // the hot files were forgotten after d was marked
		d.state = dirty
		return nil
	}
	t.setTotals(d, t.ownBytes(d, fd), d.files, d.entries)
	d.state = clean
	return nil
}
