"""moto's server, taught to delete a stack's route table as CloudFormation does. Without that, no VPC can be deleted."""

from moto.ec2.models.route_tables import RouteTable
from moto.server import main

RouteTable.delete = lambda table, *_: table.ec2_backend.route_tables.pop(table.id, None)
main()
