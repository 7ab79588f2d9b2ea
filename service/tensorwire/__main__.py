from tensorwire.cli import app

app(prog_name="tensorwire")
