package announce

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"
	"go.uber.org/zap"
)

const (
	// Clients match this prefix, so the node's name cannot hold the unique id
	// that ZooKeeper's recipes use to recover from a lost reply.
	memberPrefix = "member_"

	minRetryDelay = 250 * time.Millisecond
	maxRetryDelay = 15 * time.Second
)

// member is the task's place in a ServerSet. It outlives connections.
type member struct {
	set        string
	data       []byte
	identities []identity
	acl        []zk.ACL
	log        *zap.Logger

	// node is the last node that was created, and owner its session.
	node  string
	owner int64
	// unconfirmed holds the sessions in which a create got no reply, and may have left
	// a node of unknown name.
	unconfirmed []int64
}

// stayJoined joins, and rejoins whenever the node is deleted, until c.ctx ends.
func (m *member) stayJoined(c *client) {
	delay := minRetryDelay
	for c.awaitSession() {
		changed, err := m.join(c)
		var retry <-chan time.Time
		if err == nil {
			delay = minRetryDelay
		} else if c.ctx.Err() == nil {
			m.log.Warn("Cannot join the ServerSet; trying again", zap.String("path", m.set), zap.Duration("in", delay), zap.Error(err))
			retry = time.After(delay)
			delay = min(2*delay, maxRetryDelay)
		}
		// Without a watch, only a new connection can reveal an expired session.
		var reconnected <-chan struct{}
		if err == nil && changed == nil {
			reconnected = c.sessions
		}
		select {
		case <-changed:
		case <-retry:
		case <-reconnected:
		case <-c.ctx.Done():
		}
	}
}

// join creates the node if it is missing, and returns a watch on it. The watch
// is nil if the ACL does not let us read the node.
func (m *member) join(c *client) (<-chan zk.Event, error) {
	if err := c.authenticate(m.identities); err != nil {
		return nil, err
	}
	if err := m.findUnconfirmed(c); err != nil {
		return nil, err
	}
	if err := m.deleteStaleNode(c); err != nil {
		return nil, err
	}
	for {
		if m.node == "" {
			if err := m.create(c); err != nil {
				return nil, err
			}
		}
		// GetW, unlike ExistsW, leaves no watch behind on a node that has gone.
		_, _, changed, err := c.GetW(m.node)
		if errors.Is(err, zk.ErrNoAuth) {
			return nil, nil
		}
		if !errors.Is(err, zk.ErrNoNode) {
			return changed, err
		}
		m.log.Warn("The ServerSet node was deleted", zap.String("node", m.node))
		m.node = ""
	}
}

func (m *member) create(c *client) error {
	before := c.SessionID()
	name := path.Join(m.set, memberPrefix)
	node, err := c.Create(name, m.data, zk.FlagEphemeralSequential, m.acl)
	if errors.Is(err, zk.ErrNoNode) {
		if err := m.createParents(c, m.set); err != nil {
			return err
		}
		node, err = c.Create(name, m.data, zk.FlagEphemeralSequential, m.acl)
	}
	if err == nil {
		m.node, m.owner = node, c.SessionID()
		m.log.Info("Joined the ServerSet", zap.String("node", node))
	} else if !refused(err) {
		m.unconfirmed = append(m.unconfirmed, before, c.SessionID())
	}
	return err
}

// refused reports that a request is known to have changed nothing.
func refused(err error) bool {
	return slices.ContainsFunc([]error{zk.ErrNoAuth, zk.ErrNoNode, zk.ErrInvalidACL, zk.ErrInvalidPath, zk.ErrBadArguments,
		zk.ErrNoChildrenForEphemerals}, func(known error) bool { return errors.Is(err, known) })
}

// createParents works from the deepest node up, so as not to need permissions
// on those that exist.
func (m *member) createParents(c *client, node string) error {
	_, err := c.Create(node, []byte{}, zk.FlagPersistent, m.acl)
	if errors.Is(err, zk.ErrNoNode) && node != "/" {
		if err := m.createParents(c, path.Dir(node)); err != nil {
			return err
		}
		_, err = c.Create(node, []byte{}, zk.FlagPersistent, m.acl)
	}
	if err != nil && !errors.Is(err, zk.ErrNodeExists) {
		return fmt.Errorf("create %s: %w", node, err)
	}
	return nil
}

// findUnconfirmed looks for the node of a create whose reply was lost.
func (m *member) findUnconfirmed(c *client) error {
	if len(m.unconfirmed) == 0 {
		return nil
	}
	// This server may be behind the one that took the request.
	if _, err := c.Sync(m.set); err != nil && !refused(err) {
		return err
	}
	names, _, err := c.Children(m.set)
	if errors.Is(err, zk.ErrNoAuth) {
		// The node cannot be found, but ends with its session.
		m.unconfirmed = nil
		c.cancel()
		return err
	}
	if err != nil && !errors.Is(err, zk.ErrNoNode) {
		return err
	}
	slices.Sort(names)
	for _, name := range slices.Backward(names) {
		if !strings.HasPrefix(name, memberPrefix) {
			continue
		}
		node := path.Join(m.set, name)
		exists, stat, err := c.Exists(node)
		if err != nil && !refused(err) {
			return err
		}
		if err == nil && exists && stat.EphemeralOwner != 0 && slices.Contains(m.unconfirmed, stat.EphemeralOwner) {
			m.node, m.owner = node, stat.EphemeralOwner
			m.log.Info("Found the node of a join whose reply was lost", zap.String("node", node))
			break
		}
	}
	m.unconfirmed = nil
	return nil
}

// deleteStaleNode deletes the node of an earlier session. It may still exist,
// because a server that was down gives old sessions a new timeout.
func (m *member) deleteStaleNode(c *client) error {
	if m.node == "" || m.owner == c.SessionID() {
		return nil
	}
	// After a loss of data the same name may be another member's.
	exists, stat, err := c.Exists(m.node)
	if err == nil && exists && stat.EphemeralOwner == m.owner {
		err = c.Delete(m.node, -1)
	}
	if err != nil && !refused(err) {
		return err
	}
	m.log.Warn("The ZooKeeper session expired", zap.String("node", m.node))
	m.node = ""
	return nil
}

// leave deletes the node. Closing the session would too, but the client waits
// only a second for that.
func (m *member) leave(c *client) {
	if m.node == "" {
		return
	}
	err := zk.ErrNoServer
	if c.State() == zk.StateHasSession && m.owner == c.SessionID() {
		err = c.Delete(m.node, -1)
	}
	if err != nil && !refused(err) {
		m.log.Warn("Cannot leave the ServerSet; the node will expire with its session", zap.String("node", m.node), zap.Error(err))
		return
	}
	m.log.Info("Left the ServerSet", zap.String("node", m.node))
}
