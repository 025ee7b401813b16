package disk

// link is a file with several names. It is counted once, apart from the totals
// of the directories that name it.
type link struct {
	ino   uint64
	bytes int64
	read  uint64 // the pass that last measured it
	born  uint64 // the pass that first saw it with several names
	names uint32 // by the kernel's count
	refs  uint32 // those that the tree knows

	// settled is set once no directory can still be counting it as a file with
	// one name. Making a link raises no event where the first name is.
	settled bool
	moving  bool // it changed during the pass that last measured it
	stirred bool // it is in tree.stirred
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

func (t *tree) addLink(d *dir, name []byte, info *inode) {
	l := t.links[info.ino]
	if l == nil {
		l = &link{ino: info.ino, born: t.pass}
		t.links[info.ino] = l
	}
	if l.refs > 0 {
		t.bytes -= l.bytes
	}
	if l.read != t.pass {
		l.read, l.bytes, l.moving = t.pass, info.bytes, false
		t.observe(d, name, info)
	}
	t.bytes += l.bytes
	l.names = info.names
	l.moving = l.moving || info.changedSince(t.began)
	l.refs++
	d.links = append(d.links, l)
	t.stir(l)
}

func (t *tree) releaseLinks(d *dir) {
	for _, l := range d.links {
		if l.refs--; l.refs == 0 {
			t.bytes -= l.bytes
		}
		t.stir(l)
	}
	d.links = nil
}

func (t *tree) stir(l *link) {
	if !l.stirred {
		l.stirred = true
		t.stirred = append(t.stirred, l)
	}
}

// recheckLinks marks a directory for each file that lost a name and has not been
// measured since: it may have been written through that name first.
func (t *tree) recheckLinks() {
	stale := map[*link]bool{}
	for _, l := range t.stirred {
		if l.refs > 0 && l.read != t.pass {
			stale[l] = true
		}
	}
	for _, d := range t.dirs {
		if len(stale) == 0 {
			return
		}
		for _, l := range d.links {
			if stale[l] {
				delete(stale, l)
				t.mark(d, dirty)
			}
		}
	}
}

// settleLinks ends a pass. A new link with a name that the tree cannot place
// takes a walk to resolve: the name is outside, or in a directory that counts
// the file as its own.
func (t *tree) settleLinks(whole bool) {
	for _, l := range t.stirred {
		l.stirred = false
		switch placed := l.refs >= l.names; {
		case l.refs == 0:
			delete(t.links, l.ino)
		case l.settled:
		case whole && l.born != t.pass, (whole || placed) && !l.moving:
			l.settled = true
		case !placed:
			t.distrust()
			if t.proof != nil {
				t.proof.doubt += l.bytes
			}
		}
	}
	t.stirred = nil
}
