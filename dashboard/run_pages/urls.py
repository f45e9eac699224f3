from django.urls import path

from dashboard.run_pages import costs, history

urlpatterns = [
    path("runs/", history.run_list, name="runs"),
    path("runs/export.csv", history.export, name="runs-csv"),
    path("runs/<int:pk>/", history.run_page, name="run"),
    path("costs/", costs.cost_page, name="costs"),
    path("costs/export.csv", costs.export, name="costs-csv"),
]
