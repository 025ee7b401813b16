package link

// Subscribed reports whether the agent is there now.
func (l *Link) Subscribed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state == subscribed
}
