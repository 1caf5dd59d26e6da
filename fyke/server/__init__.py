"""`fyke serve`: joins the serving code to the intake, and runs it in one process or several."""
