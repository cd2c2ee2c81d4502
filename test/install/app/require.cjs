void require("./exercise.cjs")(require("tensorspan"));
