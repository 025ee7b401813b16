package cluster

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/dewar/dewar/internal/records"
	"github.com/dewar/dewar/internal/records/index"
)

var (
	errNoSandbox = errors.New("does not show the task's sandbox")
	errSlow      = errors.New("is too slow to send all its tasks' records")
)

// read takes in what was appended to the container's records. It returns an outage.
func (c *container) read(ctx context.Context, e *endpoint) error {
	c.reading.Lock()
	defer c.reading.Unlock()
	a, began := c.agent, time.Now()
	ctx, cancel := context.WithTimeout(ctx, a.cluster.limits.read)
	defer cancel()

	a.mu.Lock()
	final, dir, ids, updates, gone, started := c.final, c.dir(), c.recordIDs(), c.updates(), c.gone, c.started()
	c.news = false
	a.mu.Unlock()
	if final {
		return nil
	}

	var failure error
	sandbox := e.sandbox(ctx, dir, func(err error) bool {
		failure = err
		return false
	})
	var t index.Task
	err := records.ErrNoSandbox
	for i := 0; dir != "" && i < len(ids) && (i == 0 || errors.Is(err, fs.ErrNotExist)); i++ {
		if c.remote == nil || c.remote.ID != ids[i] {
			mode := a.cluster.cfg.Mode
			c.remote = &index.Remote{ID: ids[i], SummaryOnly: mode == Watch, KeepDefinition: mode == Live}
		}
		t, final, err = c.remote.Read(sandbox, updates, gone)
	}
	unrecorded := errors.Is(err, fs.ErrNotExist)
	if unrecorded {
		err = sandbox.CheckSandbox()
	}
	switch {
	case ctx.Err() != nil:
		err = errSlow
	case errors.Is(failure, records.ErrNoSandbox), errors.Is(err, records.ErrNoSandbox):
		err = errNoSandbox
	case failure != nil:
		err = e.describe(failure)
	case err != nil:
		err = e.describe(err)
	default:
		e.remember(sandbox)
	}
	if err != nil || unrecorded || final {
		c.remote = nil
	}
	if a.noteOutage(err) {
		a.mu.Lock()
		c.news = true
		a.mu.Unlock()
		return err
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	// A task whose records are long cannot keep its agent busy.
	c.rows, c.readErr, c.retryAt = nil, nil, time.Time{}
	if took := time.Since(began); took > time.Second {
		c.retryAt = time.Now().Add(a.cluster.limits.restAfter(took))
	}
	switch {
	case errors.Is(err, errNoSandbox):
		c.noteMissing(started)
	case err != nil:
		c.readErr, c.retryAt = err, time.Now().Add(max(a.cluster.limits.restAfter(time.Since(began)), a.cluster.limits.retry))
	case unrecorded && c.recorded != nil:
		c.readErr = errors.New("no longer has the task's checkpoint")
		c.noteMissing(started)
	case unrecorded:
		c.readAt, c.missing = began, 0
		c.foreign = started && !c.news
		c.final = c.foreign
	default:
		c.recorded, c.readAt, c.missing, c.final = &t, began, 0, final && !c.news
	}
	return nil
}

// noteMissing is told that the records are not there. That is no fault in a task that
// has not started, or in one that has ended: Mesos removes old sandboxes. An agent that
// is starting shows none, so one that goes on watching looks twice.
func (c *container) noteMissing(started bool) {
	c.missing++
	if c.active() && started && c.readErr == nil {
		c.readErr = errNoSandbox
	}
	if c.final = !c.active() && (c.missing > 1 || c.agent.cluster.cfg.Mode == Once); !c.active() {
		c.readErr, c.retryAt = nil, time.Now().Add(c.agent.cluster.limits.retry)
	}
}

// origin lets a row of a container be read further.
type origin struct {
	*container
	// id is the row's, which may later be that of a member of a group.
	id string
}

// Files fails at once while the agent has an outage, so that no view waits for it.
func (o origin) Files() records.Sandbox {
	a := o.agent
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.outage != nil {
		return unreadable{a.blame(a.outage)}
	} else if o.dir() == "" {
		return unreadable{a.blame(errNoSandbox)}
	}
	return a.endpoint.sandbox(a.cluster.ctx, o.dir(), nil)
}

type unreadable struct{ err error }

func (u unreadable) Open(string) (records.File, error) { return nil, u.err }

// Reload asks the agent, unless it was asked a moment ago.
func (o origin) Reload() *index.Task {
	a, now := o.agent, time.Now()
	if a.cluster.cfg.Mode == Once {
		a.cluster.follow(o.container)
	}
	a.mu.Lock()
	e := a.endpoint
	due := a.outage == nil && !o.final && now.After(o.retryAt) && (o.news || now.Sub(o.readAt) > a.cluster.limits.reload)
	greeted := a.greeted
	a.mu.Unlock()
	if due && (greeted || a.greet(a.cluster.ctx, e) == nil) {
		_ = o.read(a.cluster.ctx, e) // the row tells of an outage
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	rows := o.currentRows(time.Now())
	if t, err := index.Lookup(rows, o.id); err == nil {
		return t
	}
	return rows[0]
}
