from deployer.cli.main import app

app(prog_name="deploy")
