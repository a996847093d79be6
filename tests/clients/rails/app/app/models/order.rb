# frozen_string_literal: true

# A row of the application's own database.
class Order < ActiveRecord::Base
end
