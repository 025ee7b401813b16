package checkpoint_test

import (
	"fmt"
	"log"
	"os"

	"github.com/dewar/dewar/checkpoint"
)

// This checkpoint was written by Thermos. Dewar's own are read the same way.
func ExampleState_Fold() {
	file, err := os.Open("../testdata/thermos/scenarios/killed_by_signal/checkpoint")
	if err != nil {
		log.Fatal(err)
	}
	defer file.Close()

	var state checkpoint.State
	if _, err := state.Fold(file, 0); err != nil {
		log.Print(err) // state holds what came before the damage
	}
	fmt.Println("task:", state.Current().State)
	for _, process := range state.Processes {
		for _, run := range process.Runs {
			fmt.Println(process.Name, run.Number, run.State, *run.ReturnCode)
		}
	}
	// Output:
	// task: SUCCESS
	// a 0 KILLED -9
	// a 1 KILLED -15
	// a 2 SUCCESS 0
}
