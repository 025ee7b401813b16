// Dewar is a Mesos executor with an embedded resource monitor. Run
// "dewar help" for its commands.
package main
