package disk

// link is a file with several names. It is counted once, apart from the totals
// of the directories that name it.
type link struct {
	ino   uint64
	bytes int64
	read  uint64 // the pass that last measured it
	found uint64 // the pass that first saw it with several names
	names uint32 // by the kernel's count
	refs  uint32 // those that the tree knows

	// resolved is set once no directory can still be counting it as a file with
	// one name. Making a link raises no event where the first name is.
	resolved bool
	moving   bool // it changed during the pass that last measured it
	queued   bool // it is in tree.changedLinks
}

// isLink keeps a file among the links while any directory has it there, even if
// it is down to one name.
func (t *tree) isLink(info *inode) bool {
	if info.names > 1 {
		return true
	}
	l := t.links[info.ino]
	return l != nil && l.refs > 0
}

func (t *tree) releaseLinks(d *dir) {
	for _, l := range d.links {
		if l.refs--; l.refs == 0 {
			t.bytes -= l.bytes
		}
		t.queueLink(l)
	}
	d.links = nil
}

func (t *tree) queueLink(l *link) {
	if !l.queued {
		l.queued = true
		t.changedLinks = append(t.changedLinks, l)
	}
}

func (w *walker) addLink(d *dir, name []byte, info *inode) {
	l := w.tree.links[info.ino]
	if l == nil {
		l = &link{ino: info.ino, found: w.pass}
		w.tree.links[info.ino] = l
	}
	if l.refs > 0 {
		w.tree.bytes -= l.bytes
	}
	if l.read != w.pass {
		l.read, l.bytes, l.moving = w.pass, info.bytes, false
		w.noteFile(d, name, info)
	}
	w.tree.bytes += l.bytes
	l.names = info.names
	l.moving = l.moving || info.changedSince(w.began)
	l.refs++
	d.links = append(d.links, l)
	w.tree.queueLink(l)
}

// recheckLinks marks a directory for each file that lost a name and has not been
// measured since: it may have been written through that name first.
func (w *walker) recheckLinks() {
	stale := map[*link]bool{}
	for _, l := range w.tree.changedLinks {
		if l.refs > 0 && l.read != w.pass {
			stale[l] = true
		}
	}
	for _, d := range w.tree.dirs {
		if len(stale) == 0 {
			return
		}
		for _, l := range d.links {
			if stale[l] {
				delete(stale, l)
				w.tree.mark(d, dirty)
			}
		}
	}
}

// resolveLinks ends a pass. A new link with a name that the tree cannot place
// takes a walk to resolve: the name is outside, or in a directory that counts
// the file as its own.
func (w *walker) resolveLinks() {
	for _, l := range w.tree.changedLinks {
		l.queued = false
		switch placed := l.refs >= l.names; {
		case l.refs == 0:
			delete(w.tree.links, l.ino)
		case l.resolved:
		case w.whole && l.found != w.pass, (w.whole || placed) && !l.moving:
			l.resolved = true
		case !placed:
			w.watches.needWalk = true
			if w.confirmation != nil {
				w.confirmation.uncertain += l.bytes
			}
		}
	}
	w.tree.changedLinks = nil
}
